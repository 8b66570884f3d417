"""A routing table made ready to answer: its models warm, and units assigned to arms."""

import logging
from bisect import bisect_right
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from darwo.ranking.decider import OTHER, Decider
from darwo.ranking.terms import known_labels
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.serving.routing.table import Route, RoutingTable

HASHES = 2**64
MAX_STRANGE_PLACEMENTS = 20

log = logging.getLogger(__name__)


def unit_hash(salt: str, unit_id: str) -> int:
    """Uniform below HASHES, and the same on every machine. Each salt deals the units afresh."""
    return int.from_bytes(blake2b(f"{salt}\n{unit_id}".encode(), digest_size=8).digest())


class Assignment(NamedTuple):
    """What the decision log says of everyone in an arm. The names are its columns."""

    experiment: str | None
    arm: str | None
    arm_share: float | None
    holdback: str | None
    holdback_share: float | None
    model_version: str | None


class LiveArm:
    """One model at work. Making it runs it, so that no request waits for a kernel to compile."""

    def __init__(
        self, route: Route, experiment: str | None = None, beside: RoutingTable | None = None
    ) -> None:
        """`beside` is the router whose holdback its units could have been dealt to."""
        self.name = route.arm
        self.model = route.model.todays_ranking() if route.today else route.model
        self.version = "" if route.today else route.version
        self.trained = "" if route.today else route.trained or route.version
        self.assignment = Assignment(
            experiment,
            route.arm,
            route.share if experiment else None,
            beside.holdback_experiment if beside else None,
            beside.holdback.share if beside and beside.holdback else None,
            self.version or None,
        )
        self.decider = Decider(self.model, self.version)
        self.weigher = WeightOnlyDecider(self.model, self.version)
        self._strange_placements: set[str] = set()
        self._warm_up()

    def labels(self, placement: str, marketplace: str) -> tuple[str, ...]:
        """Its version, name and segment, for metrics. Reports a placement that may be misspelt."""
        segment = self.decider.segment_labels(placement, marketplace)
        if segment[0] == OTHER and len(self._strange_placements) < MAX_STRANGE_PLACEMENTS:
            self._report(placement)
        return (self.trained, self.name or "", *segment)

    def _report(self, placement: str) -> None:
        if placement not in self._strange_placements:
            self._strange_placements.add(placement)
            if known := sorted(filter(None, known_labels(self.model)[0])):
                log.warning(
                    "The placement %r is none of the model's (%s), so it gets the default slots "
                    "and prices.",
                    placement[:100],
                    ", ".join(map(repr, known[:10])),
                )

    def _warm_up(self) -> None:
        price, ptr, ad_rate = np.random.default_rng(0).uniform(0.01, 0.2, (3, 50))
        item_id = [str(item) for item in range(len(price))]
        self.decider.appraise(item_id, price, ptr, ad_rate)
        self.decider.appraise(item_id, price, ptr, ad_rate, ad_rate, ptr)
        self.weigher.try_out()


class Router:
    def __init__(self, routing: RoutingTable) -> None:
        self.champion = LiveArm(routing.champion)
        self.shadow = LiveArm(routing.shadow) if routing.shadow else None
        self._experiment, self._holdback = (
            routing.experiment or "",
            routing.holdback_experiment or "",
        )
        self._held, rest = None, self.champion
        if held := routing.holdback:
            self._held = LiveArm(held, self._holdback, routing)
            self._held_end = held.share * HASHES
            others = replace(routing.champion, arm="champion", share=1 - held.share)
            rest = LiveArm(others, self._holdback, routing)
        self._dealt = [*(LiveArm(one, routing.experiment, routing) for one in routing.arms), rest]
        self._ends = list(accumulate(route.share * HASHES for route in routing.arms))
        every = (self.champion, *self._dealt, self._held, self.shadow)
        self.arms = list(dict.fromkeys(filter(None, every)))
        """All that are at work, the champion first."""

    def arm_of(self, unit_id: str) -> LiveArm:
        """The same arm for a unit in every worker, on every machine and after every restart."""
        if not unit_id:
            return self.champion
        if self._held and unit_hash(self._holdback, unit_id) < self._held_end:
            return self._held
        if not self._ends:
            return self._dealt[0]
        return self._dealt[bisect_right(self._ends, unit_hash(self._experiment, unit_id))]

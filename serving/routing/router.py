"""A routing made ready to answer: its models compiled and warm, and units assigned to arms."""

from bisect import bisect_right
from hashlib import blake2b
from itertools import accumulate

import numpy as np

from darwo.ranking.decider import Decider
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.serving.routing.table import Route, RoutingTable


class LiveArm:
    """One model at work. Making it runs it, so that no request waits for a kernel to compile."""

    def __init__(self, entry: Route, experiment: str | None = None) -> None:
        self.name = entry.arm
        self.experiment = experiment
        self.share = entry.share if experiment else None
        self.version = entry.version
        self.model = entry.model
        self.decider = Decider(entry.model, entry.version)
        self.weigher = WeightOnlyDecider(entry.model, entry.version)
        self._warm_up()

    def _warm_up(self) -> None:
        price, ptr, ad_rate = np.random.default_rng(0).uniform(0.01, 0.2, (3, 50))
        item_id = [str(item) for item in range(len(price))]
        self.decider.decide(item_id, price, ptr, ad_rate)
        self.decider.decide(item_id, price, ptr, ad_rate, ad_rate, ptr)
        self.weigher.try_out()


class Router:
    def __init__(self, routing: RoutingTable) -> None:
        self.champion = LiveArm(routing.champion)
        self.arms = [*(LiveArm(entry, routing.experiment) for entry in routing.arms), self.champion]
        self._ends = list(accumulate(entry.share * 2**64 for entry in routing.arms))
        # Salted, so that the units of one experiment's arm scatter over the next one's.
        self._salt = f"{routing.experiment}\n"

    def arm_of(self, unit_id: str) -> LiveArm:
        """The same arm for a unit in every worker, on every machine and after every restart."""
        if not (unit_id and self._ends):
            return self.champion
        digest = blake2b((self._salt + unit_id).encode(), digest_size=8).digest()
        return self.arms[bisect_right(self._ends, int.from_bytes(digest))]

"""What may go wrong in a simulated market: errors of ptr, and shifts of prices and ad rates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from darwo.errors import InputError
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Model
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking


def _relative(log: Impressions, values: Floats) -> Floats:
    """Each value over its impression's geometric mean."""
    logs = np.log(values.clip(1e-9))
    return np.asarray(
        np.exp(logs - (np.add.reduceat(logs, log.offsets[:-1]) / log.sizes)[log.owners])
    )


def _weak_bids(log: Impressions) -> Impressions:
    strongest = np.maximum.reduceat(log.ptr, log.offsets[:-1])[log.owners]
    times = (0.7 * strongest / log.ptr.clip(1e-9)).clip(1, 6) ** 0.7
    return replace(log, ad_rate=(log.ad_rate * times).clip(0, 0.6).round(3))


PTR_ERRORS: dict[str, Callable[[Impressions], Floats]] = {
    "none": lambda log: np.ones(len(log.ptr)),
    "adverse": lambda log: _relative(log, log.ad_rate) ** -0.2,
    "overconfident": lambda log: _relative(log, log.ptr * log.price) ** -0.35,
    "price-blind": lambda log: _relative(log, log.price) ** -0.3,
}
"""How many times as often each candidate sells as its ptr says."""

SHIFTS: dict[str, Callable[[Impressions], Impressions]] = {
    "none": lambda log: log,
    "dearer": lambda log: replace(log, price=(1.4 * log.price).round(2)),
    "sale": lambda log: replace(log, price=(0.75 * log.price).round(2)),
    "bidding-up": lambda log: replace(
        log, ad_rate=(0.06 * (log.ad_rate / 0.06) ** 1.4).clip(0.005, 0.6).round(3)
    ),
    "weak-bids": _weak_bids,
}


@dataclass(frozen=True)
class Scenario:
    today: Model = field(default_factory=lambda: assumed_ranking(Settings()))
    """The ranking that fills the slots. Impressions take its named placements in turn."""
    ptr_error: str = "none"
    shift: str = "none"

    def __post_init__(self) -> None:
        chosen("ptr error", self.ptr_error, PTR_ERRORS)
        chosen("shift", self.shift, SHIFTS)

    def in_truth(self, log: Impressions) -> Impressions:
        """With each candidate's true purchase probability as its ptr."""
        return replace(log, ptr=(log.ptr * PTR_ERRORS[self.ptr_error](log)).clip(0, 1))


def chosen(kind: str, name: str, known: Mapping[str, Any]) -> None:
    if name not in known:
        raise InputError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}.")

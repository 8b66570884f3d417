"""How often each slot is seen, from clicks on slates whose order was shuffled.

Under a shuffle every slot holds equally good ads, so click rates differ by the slot alone.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from msgspec import Struct
from scipy.optimize import isotonic_regression

from darwo.errors import InputError
from darwo.ranking.model import Floats, Ints

MIN_CLICKS = 50
"""In each slot. With fewer, a weight is not known to within a third."""
_Z_95 = 1.96
# A slot's mean ptr is out of line when it is this far from the first slot's on both counts.
_UNSHUFFLED_ERRORS = 4.0
_UNSHUFFLED_SHARE = 0.02


class NotShuffledError(InputError):
    """The log is no exploration log."""


@dataclass(frozen=True)
class Exploration:
    """One entry for each ad shown. Impressions and slots are numbered from 0."""

    impression: Ints
    slot: Ints
    clicked: Floats
    ptr: Floats | None = None


class Slot(Struct):
    slot: int
    shown: int
    clicks: int
    """Purchases, in an ordinary log."""
    estimate: float
    """Its click rate over the first slot's, with a 95% interval."""
    low: float
    high: float
    weight: float
    """The estimate, pooled with its neighbours' wherever they would rise."""


def estimate_slots(log: Exploration, slots: int) -> list[Slot]:
    shown = np.bincount(log.slot, minlength=slots)[:slots]
    clicks = np.bincount(log.slot, log.clicked, minlength=slots)[:slots].astype(np.int64)
    _require_clicks(clicks)
    if log.ptr is not None:
        _require_shuffled(log, log.ptr, slots)
    estimate, error = _against_first_slot(log, log.clicked, slots)
    if not np.isfinite(error).all():
        raise InputError(
            "Some slots were never shown in slates of the same length as the first slot, so "
            "their clicks cannot be compared. Export every ad of each slate."
        )
    falling = isotonic_regression(estimate, weights=shown, increasing=False).x
    low, high = (estimate * np.exp(side * _Z_95 * error) for side in (-1, 1))
    columns = (shown, clicks, estimate, low, high, falling / falling[0])
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Slot(number, *row) for number, row in enumerate(rows, start=1)]


def cautions(log: Exploration, slots: list[Slot]) -> list[str]:
    notes = []
    if log.ptr is None:
        notes.append("The log has no ptr, so nothing confirms that its slates were shuffled.")
    if log.slot.max() >= len(slots):
        notes.append(f"Positions past the {len(slots)} slots that darwo.toml sets were left out.")
    if rising := [lower for upper, lower in pairwise(slots) if lower.estimate > upper.estimate]:
        notes.append(
            f"Slot {rising[0].slot} drew more clicks than the slot before it. Slot weights may "
            "not rise, so such slots share one weight."
        )
    return notes


def _require_clicks(clicks: Ints) -> None:
    fewest = int(clicks.min())
    if fewest < MIN_CLICKS:
        more = f"about {math.ceil(MIN_CLICKS / fewest)} times as much" if fewest else "more"
        raise InputError(
            f"The log is too thin: slot {clicks.argmin() + 1} has {fewest} clicks, and each slot "
            f"needs {MIN_CLICKS}. Explore on {more} traffic, or set fewer `slots` in darwo.toml."
        )


def _require_shuffled(log: Exploration, ptr: Floats, slots: int) -> None:
    ratio, error = _against_first_slot(log, ptr, slots)
    gap = np.abs(np.log(ratio.clip(1e-12)))
    out_of_line = gap > np.maximum(_UNSHUFFLED_ERRORS * error, _UNSHUFFLED_SHARE)
    if out_of_line.any():
        worst = np.where(out_of_line, gap, 0).argmax()
        raise NotShuffledError(
            f"Positions follow ptr: ads in slot {worst + 1} have {ratio[worst]:.0%} of the first "
            "slot's mean ptr, so clicks would measure the ads rather than the slots. "
            "Use an exploration log, in which each slate was shuffled at random, "
            "or an ordinary log with `purchased`."
        )


def _against_first_slot(log: Exploration, values: Floats, slots: int) -> tuple[Floats, Floats]:
    """Each slot's mean over the first slot's, and the standard error of its logarithm.

    Short slates come from thin recall sets and never reach the last slots, so only slates of
    one length are compared (Mantel-Haenszel). Errors are clustered by impression.
    """
    length = np.bincount(log.impression)[log.impression]
    first = log.slot == 0
    first_counts = np.bincount(length[first], minlength=length.max() + 1)
    ratio, error = np.ones(slots), np.zeros(slots)
    for slot in range(1, slots):
        here = log.slot == slot
        counts = np.bincount(length[here], minlength=length.max() + 1)
        strata = counts * first_counts / np.maximum(counts + first_counts, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            upper, upper_pull = _stratified_sum(values[here], length[here], strata)
            lower, lower_pull = _stratified_sum(values[first], length[first], strata)
            ratio[slot] = upper / lower
        owners = np.concatenate([log.impression[here], log.impression[first]])
        error[slot] = np.linalg.norm(np.bincount(owners, np.concatenate([upper_pull, -lower_pull])))
    return ratio, error


def _stratified_sum(values: Floats, stratum: Ints, weights: Floats) -> tuple[np.float64, Floats]:
    """The weighted sum of the strata's means, and each value's pull on its logarithm."""
    counts = np.maximum(np.bincount(stratum, minlength=len(weights)), 1)
    means = np.bincount(stratum, values, minlength=len(weights)) / counts
    total = np.sum(weights * means)
    return total, (weights / counts)[stratum] * (values - means[stratum]) / total

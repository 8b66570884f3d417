"""Whether candidates sell as often as their ptr says."""

import numpy as np
from msgspec import Struct
from scipy.stats import binomtest

from darwo.ranking.decisions import Decisions
from darwo.ranking.model import Floats

_BINS = 10
_PURCHASES_PER_BIN = 20


class Bin(Struct):
    candidates: int
    mean_ptr: float
    purchase_rate: float
    low: float
    high: float


class Reliability(Struct):
    overall: Bin
    bins: list[Bin]
    """In order of ptr. Each expects about as many purchases as the next."""


class Calibration(Struct):
    candidates: Reliability
    shown: Reliability
    """Of the ads in the current weight's slates."""


def calibration(current: Decisions) -> Calibration | None:
    """None unless the log tells of purchases. Rows that leave `purchased` empty are left out."""
    ptr, purchased = current.impressions.ptr, current.impressions.purchased
    if purchased is None:
        return None
    known, shown = ~np.isnan(purchased), current.slate[current.slate >= 0]
    shown = shown[known[shown]]
    if not len(shown):
        return None
    return Calibration(*(_reliability(ptr[rows], purchased[rows]) for rows in (known, shown)))


def _reliability(ptr: Floats, purchased: Floats) -> Reliability:
    ordered = np.sort(ptr)
    expected = ordered.cumsum()
    count = int(np.clip(expected[-1] // _PURCHASES_PER_BIN, 1, _BINS))
    edges = ordered[np.searchsorted(expected, expected[-1] * np.arange(1, count) / count)]
    which = np.searchsorted(edges, ptr)
    bins = [_bin(ptr[which == one], purchased[which == one]) for one in np.unique(which)]
    return Reliability(_bin(ptr, purchased), bins)


def _bin(ptr: Floats, purchased: Floats) -> Bin:
    low, high = binomtest(int(purchased.sum()), len(ptr)).proportion_ci(method="wilson")
    return Bin(len(ptr), float(ptr.mean()), float(purchased.mean()), float(low), float(high))

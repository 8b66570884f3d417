"""What one more point of ad rate does for a seller whose item is just off the slate."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from darwo.evaluation.lifts import outcomes
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Ints, Model
from darwo.report.ranks import ranks

_POINT = 0.01
_MOST_CANDIDATES = 1_000_000


class RankChange(Struct):
    places: float
    """The mean number of places gained."""
    shown_before: float
    shown_after: float
    """The share of such items that are in the slate."""


class Sensitivity(Struct):
    good: RankChange
    poor: RankChange


class Sellers:
    """In each impression, of the K items after the current slate, those of most and least ptr.

    Items of about one rank are compared, since the scores lie closer together further down.
    """

    def __init__(self, whole: Impressions, current: Model) -> None:
        slots = len(current.placement.slot_weights)
        roomy = np.flatnonzero(whole.sizes >= 3)
        self._sample = whole.take(roomy[:: len(whole.ptr) // _MOST_CANDIDATES + 1])
        rank = ranks(outcomes(current, self._sample), current.placement)
        owners = self._sample.owners
        # A short list has nothing off the slate, so its lower half serves.
        behind = rank - np.minimum(slots, self._sample.sizes // 2)[owners]
        rows = np.flatnonzero((behind > 0) & (behind <= slots))
        rows = rows[np.lexsort((self._sample.ptr[rows], owners[rows]))]
        counts = np.bincount(owners[rows])
        self._good, self._poor = rows[counts.cumsum() - 1], rows[counts.cumsum() - counts]

    def sensitivity(self, model: Model) -> Sensitivity | None:
        """Each impression is decided afresh after the raise. None if all are too short."""
        if not len(self._sample):
            return None
        before = ranks(outcomes(model, self._sample), model.placement)
        return Sensitivity(*(self._move(model, rows, before) for rows in (self._good, self._poor)))

    def _move(self, model: Model, rows: Ints, before: Ints) -> RankChange:
        ad_rate = self._sample.ad_rate.copy()
        ad_rate[rows] = np.minimum(ad_rate[rows] + _POINT, 1)
        after = ranks(outcomes(model, replace(self._sample, ad_rate=ad_rate)), model.placement)
        slots = len(model.placement.slot_weights)
        return RankChange(
            float(np.mean(before[rows] - after[rows])),
            float(np.mean(before[rows] <= slots)),
            float(np.mean(after[rows] <= slots)),
        )

"""What one more point of ad rate does for a seller whose item is just off the slate."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from darwo.evaluation.baseline import Baseline
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Ints, Model
from darwo.report.ranks import ranks

_POINT = 0.01
_MOST_CANDIDATES = 100_000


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
    """In each impression, of the K items after today's slate, those of most and least ptr.

    Items of about one rank are compared, since the scores lie closer together further down.
    """

    def __init__(self, baseline: Baseline) -> None:
        whole = baseline.impressions
        chosen = np.flatnonzero(whole.sizes >= 3)[:: len(whole.ptr) // _MOST_CANDIDATES + 1]
        self._sample, self._slots = whole.take(chosen), baseline.slots[chosen]
        if not len(chosen):
            return
        owners, rank = self._sample.owners, self._ranks(baseline.model, self._sample)
        # A short list has nothing off the slate, so its lower half serves.
        behind = rank - np.minimum(self._slots, self._sample.sizes // 2)[owners]
        rows = np.flatnonzero((behind > 0) & (behind <= self._slots[owners]))
        rows = rows[np.lexsort((self._sample.ptr[rows], owners[rows]))]
        counts = np.bincount(owners[rows])
        self._good, self._poor = rows[counts.cumsum() - 1], rows[counts.cumsum() - counts]

    def sensitivity(self, model: Model) -> Sensitivity | None:
        """Each impression is decided afresh after the raise. None if all are too short."""
        if not len(self._sample):
            return None
        before = self._ranks(model, self._sample)
        return Sensitivity(*(self._move(model, rows, before) for rows in (self._good, self._poor)))

    def _move(self, model: Model, rows: Ints, before: Ints) -> RankChange:
        ad_rate = self._sample.ad_rate.copy()
        ad_rate[rows] = np.minimum(ad_rate[rows] + _POINT, 1)
        was, now = before[rows], self._ranks(model, replace(self._sample, ad_rate=ad_rate))[rows]
        columns = np.array([was - now, was <= self._slots, now <= self._slots], float)
        return RankChange(*np.average(columns, axis=1, weights=self._sample.weights).tolist())

    def _ranks(self, model: Model, impressions: Impressions) -> Ints:
        return ranks(Decider(model).decide_many(impressions, self._slots), model)

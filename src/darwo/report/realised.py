"""Replaying a policy on the log's own purchases, with no trust placed in ptr."""

import dataclasses

import numpy as np
from msgspec.structs import asdict, replace

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.lifts import Change, changes
from darwo.evaluation.ranking_quality import RankingQuality, ranking_quality
from darwo.ranking.batch import batch_of
from darwo.ranking.decisions import Decisions
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate_options import slot_earnings
from darwo.report.ranks import ranks

_NEARLY_AS_OFTEN = 0.7
_FEWEST_UNSHOWN_PURCHASES = 10


class Realised(Change, frozen=True, kw_only=True):
    ranking: RankingQuality


class Replay:
    """Counts a purchase whenever a slate holds its item, as often as that slot is seen."""

    def __init__(self, baseline: Baseline) -> None:
        impressions, self._model = baseline.impressions, replace(baseline.model, correction=None)
        assert impressions.purchased is not None
        bought = np.nan_to_num(impressions.purchased)
        certain = dataclasses.replace(impressions, ptr=bought)
        self._batch, self._weights = batch_of(self._model, certain, baseline.slots), certain.weights
        self._bought = np.flatnonzero(bought)
        self._owner = impressions.owners[self._bought]
        self._today = self._earnings(baseline.slates)

    @staticmethod
    def is_possible(baseline: Baseline) -> bool:
        """Whether a candidate could be bought without being shown, or else any change would lose.

        For their ptr, those far from today's slate must sell nearly as often as those in it.
        """
        impressions = baseline.impressions
        if impressions.purchased is None:
            return False
        bought, shown = np.nan_to_num(impressions.purchased), baseline.slates[baseline.slates >= 0]
        # The slots and the weight may only be assumed, so the next in line may have been shown.
        depth = np.maximum(baseline.slots, impressions.sizes // 2)[impressions.owners]
        is_far = ranks(baseline.at_todays_weight, baseline.model) > depth
        is_far[shown] = is_far[baseline.shown[baseline.shown >= 0]] = False
        far, near = (bought[rows].sum() for rows in (is_far, shown))
        far_ptr, near_ptr = (impressions.ptr[rows].sum() for rows in (is_far, shown))
        sells = far * near_ptr >= _NEARLY_AS_OFTEN * near * far_ptr
        return bool(far >= _FEWEST_UNSHOWN_PURCHASES and sells)

    def of(self, decisions: Decisions) -> Realised:
        together = np.zeros(len(self._today), np.int64)
        (change,) = changes(self._earnings(decisions.slate), self._today, together, 1)
        rank = ranks(decisions, self._model)[self._bought]
        return Realised(**asdict(change), ranking=ranking_quality(self._owner, rank))

    def _earnings(self, slates: Ints) -> Floats:
        return np.asarray(slot_earnings(self._batch, slates).sum(axis=1) * self._weights[:, None])

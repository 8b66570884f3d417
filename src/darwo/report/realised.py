"""What the log's own purchases say of a policy, with no trust placed in ptr."""

import numpy as np
from msgspec import Struct

from darwo.evaluation.lifts import Lift, earnings_lifts
from darwo.evaluation.ranking_quality import RankingQuality, ranking_quality
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Ints, Placement
from darwo.report.ranks import fees, ranks


class Realised(Struct):
    ad_revenue: Lift
    purchases: Lift
    total_revenue: Lift
    ranking: RankingQuality


class Replay:
    """Counts a purchase whenever a slate holds its item, as often as that slot is seen."""

    def __init__(self, current: Decisions, placement: Placement) -> None:
        impressions, self._placement = current.impressions, placement
        self._bought = _bought_rows(impressions)
        self._owner = impressions.owners[self._bought]
        rate = impressions.exchange_rates(placement)[self._owner]
        selling_fee, ad_fee = (fee[self._bought] * rate for fee in fees(impressions, placement))
        self._worth = np.column_stack([ad_fee, np.ones(len(rate)), selling_fee])
        self._current = self._earnings(ranks(current, placement)[self._bought], len(impressions))

    @staticmethod
    def is_possible(impressions: Impressions) -> bool:
        return len(_bought_rows(impressions)) > 0

    def of(self, decisions: Decisions) -> Realised:
        rank = ranks(decisions, self._placement)[self._bought]
        return Realised(
            *earnings_lifts(self._earnings(rank, len(self._current)), self._current),
            ranking_quality(self._owner, rank),
        )

    def _earnings(self, rank: Ints, impressions: int) -> Floats:
        seen = np.append(self._placement.slot_weights, 0.0).take(rank - 1, mode="clip")
        earned = np.zeros((impressions, 3))
        np.add.at(earned, self._owner, seen[:, None] * self._worth)
        return earned


def _bought_rows(impressions: Impressions) -> Ints:
    return np.flatnonzero([] if impressions.purchased is None else impressions.purchased > 0)

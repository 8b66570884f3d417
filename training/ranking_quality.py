"""How high a ranking puts the items that were bought, as in the paper's Table 3."""

import numpy as np
from msgspec import Struct

from darwo.ranking.model import Floats, Ints


class RankingQuality(Struct):
    """Means over the impressions that have a purchase."""

    mrr: float
    ndcg_at_6: float
    ndcg_at_12: float


def ranking_quality(owner: Ints, rank: Floats, bought: Ints) -> RankingQuality:
    """From each purchase's impression and rank, counted from 1, and each impression's purchases.

    A purchase that the ranking left out has an infinite rank, or no entry.
    """
    judged = bought > 0
    reciprocal = np.zeros(len(bought))
    np.maximum.at(reciprocal, owner, 1 / rank)

    def ndcg(depth: int) -> float:
        gain = np.bincount(owner, (rank <= depth) / np.log2(rank + 1), minlength=len(bought))
        ideal = np.cumsum(1 / np.log2(np.arange(depth) + 2))
        return float(np.mean(gain[judged] / ideal[np.minimum(bought[judged], depth) - 1]))

    return RankingQuality(float(reciprocal[judged].mean()), ndcg(6), ndcg(12))

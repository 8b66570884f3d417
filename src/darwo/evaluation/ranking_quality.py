"""How high a ranking puts the items that were bought, as in the paper's Table 3."""

import numpy as np
from msgspec import Struct

from darwo.ranking.model import Ints


class RankingQuality(Struct):
    """Means over the impressions that have a purchase."""

    mrr: float
    ndcg_at_6: float
    ndcg_at_12: float


def ranking_quality(impression: Ints, rank: Ints) -> RankingQuality:
    """From each purchase's impression, and its rank there, counted from 1."""
    _, owner, bought = np.unique(impression, return_inverse=True, return_counts=True)
    reciprocal = np.zeros(len(bought))
    np.maximum.at(reciprocal, owner, 1 / rank)

    def ndcg(depth: int) -> float:
        gain = np.bincount(owner, (rank <= depth) / np.log2(rank + 1))
        ideal = np.cumsum(1 / np.log2(np.arange(depth) + 2))
        return float(np.mean(gain / ideal[np.minimum(bought, depth) - 1]))

    return RankingQuality(float(reciprocal.mean()), ndcg(6), ndcg(12))

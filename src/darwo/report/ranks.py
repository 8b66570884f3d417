"""Where every candidate stands under a policy's terms, past the end of the slate too."""

import numpy as np

from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Ints, Placement


def fees(impressions: Impressions, placement: Placement) -> tuple[Floats, Floats]:
    """Each candidate's selling fee and ad fee."""
    own = impressions.fee_rate
    rate = placement.fee_rate if own is None else np.nan_to_num(own, nan=placement.fee_rate)
    return rate * impressions.price, impressions.ad_rate * impressions.price


def ranks(decisions: Decisions, placement: Placement) -> Ints:
    return ranks_at(decisions.impressions, placement, decisions.weight, decisions.bonus)


def ranks_at(impressions: Impressions, placement: Placement, weight: Floats, bonus: Floats) -> Ints:
    """Each row's rank in its impression, from 1. Rows must be in order of item id, for ties."""
    selling_fee, ad_fee = fees(impressions, placement)
    ranked, sizes = np.empty(len(ad_fee), np.int64), impressions.sizes
    # Impressions of one size sort as the rows of a matrix, far faster than all rows by three keys.
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)[:, None]
        rows = impressions.offsets[alike] + np.arange(size)
        ptr = impressions.ptr[rows]
        worth = selling_fee[rows] + weight[alike] * ad_fee[rows] + bonus[alike]
        order = np.lexsort((-ptr, -ptr * worth))
        ranked[np.take_along_axis(rows, order, axis=1)] = np.arange(1, size + 1)
    return ranked

"""The score, the slate that it gives, and what that slate is worth.

Kernels hold an impression's candidates as a table with the four columns named below.
"""

import math
from typing import NamedTuple

import numpy as np

from darwo.ranking.jit import inner
from darwo.ranking.model import Floats, Ints

SELLING_FEE, AD_FEE, PTR, ROW = range(4)
_KL_ROUNDING = 1e-14


class Earnings(NamedTuple):
    ad_revenue: float
    purchases: float
    organic_revenue: float


@inner
def candidate_table(
    price: Floats, ptr: Floats, ad_rate: Floats, fee_rate: Floats, usual_fee_rate: float
) -> Floats:
    """`fee_rate` may be empty, or hold NaN, for the usual rate."""
    table = np.empty((len(price), 4))
    for i in range(len(price)):
        own_fee = len(fee_rate) > 0 and not math.isnan(fee_rate[i])
        table[i, SELLING_FEE] = (fee_rate[i] if own_fee else usual_fee_rate) * price[i]
        table[i, AD_FEE] = ad_rate[i] * price[i]
        table[i, PTR] = ptr[i]
        table[i, ROW] = i
    return table


@inner
def score(table: Floats, i: int, weight: float, bonus: float) -> float:
    return float(table[i, PTR] * (table[i, SELLING_FEE] + weight * table[i, AD_FEE] + bonus))


@inner
def fill_slate(table: Floats, weight: float, bonus: float, slate: Ints, scores: Floats) -> bool:
    """Put the top candidates in `slate`, best first: by score, then ptr, then row.

    Returns whether the order of rows may have mattered, so that the caller can order them by id.
    """
    size, filled, lowest, tied_at = len(slate), 0, -1.0, -1.0
    for i in range(len(table)):
        own = score(table, i, weight, bonus)
        if own < lowest:
            continue
        slot = filled
        while slot > 0 and own >= scores[slot - 1]:
            if own == scores[slot - 1] and table[i, PTR] <= table[slate[slot - 1], PTR]:
                if table[i, PTR] == table[slate[slot - 1], PTR]:
                    tied_at = max(tied_at, own)
                break
            if slot < size:
                slate[slot], scores[slot] = slate[slot - 1], scores[slot - 1]
            slot -= 1
        if slot < size:
            slate[slot], scores[slot] = i, own
        filled = min(filled + 1, size)
        if filled == size:
            lowest = scores[size - 1]
    return tied_at >= lowest


@inner
def earnings(table: Floats, slate: Ints, slot_weights: Floats) -> Earnings:
    ad_revenue = purchases = organic_revenue = 0.0
    for slot in range(len(slate)):
        sold = slot_weights[slot] * table[slate[slot], PTR]
        ad_revenue += sold * table[slate[slot], AD_FEE]
        purchases += sold
        organic_revenue += sold * table[slate[slot], SELLING_FEE]
    return Earnings(ad_revenue, purchases, organic_revenue)


@inner
def highest_ptr(table: Floats, size: int) -> Floats:
    """P: the highest purchase probabilities, in order."""
    best = np.empty(size)
    for slot in range(size):
        best[slot] = -1.0
    for i in range(len(table)):
        if table[i, PTR] > best[size - 1]:
            slot = size - 1
            while slot > 0 and table[i, PTR] > best[slot - 1]:
                best[slot] = best[slot - 1]
                slot -= 1
            best[slot] = table[i, PTR]
    return best


@inner
def slate_kl(best_ptr: Floats, table: Floats, slate: Ints) -> float:
    """KL(P || Q) in natural logs, with both lists normalised. Terms where P is 0 count 0."""
    p_sum = q_sum = weighted = 0.0
    for slot in range(len(slate)):
        p, q = best_ptr[slot], table[slate[slot], PTR]
        p_sum += p
        q_sum += q
        if p > 0 and p != q:
            weighted += p * (math.log(p / q) if q > 1e-300 else math.log(p) - math.log(q))
    if p_sum == 0:
        return 0.0
    kl = weighted / p_sum + math.log(q_sum / p_sum)
    return 0.0 if kl < _KL_ROUNDING else kl

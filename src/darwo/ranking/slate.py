"""The score, the slate that it gives, and what that slate is worth.

Kernels hold an impression's candidates as a table with the columns named below.
"""

import math
from typing import NamedTuple

import numpy as np

from darwo.ranking.correction import Logs, factor, logs_of, mean_logs
from darwo.ranking.jit import inner
from darwo.ranking.measures import Earnings
from darwo.ranking.model import Floats, Ints
from darwo.ranking.terms import Terms, TermsArray

SELLING_FEE, AD_FEE, PTR, ROW, PRICE, AD_RATE, CORRECTED_PTR, COLUMN_COUNT = range(8)
_NOT_YET = -1.0
_KL_ROUNDING = 1e-14


class Valuation(NamedTuple):
    """What it takes to say what one impression's slates would earn."""

    segment: TermsArray
    """Its Terms, as an array of one: Numba cannot keep a record in a tuple."""
    slot_weights: Floats
    """One for each ad that the impression shows."""
    means: Logs


@inner
def candidate_table(
    price: Floats, ptr: Floats, ad_rate: Floats, fee_rate: Floats, terms: Terms
) -> Floats:
    """Fees are for one purchase. `fee_rate` may be empty, or hold NaN, for the usual rate."""
    table = np.empty((len(price), COLUMN_COUNT))
    usual_fee_rate, corrected = terms.fee_rate, terms.corrected
    for i in range(len(price)):
        own_fee = len(fee_rate) > 0 and not math.isnan(fee_rate[i])
        table[i, SELLING_FEE] = (fee_rate[i] if own_fee else usual_fee_rate) * price[i]
        table[i, AD_FEE] = ad_rate[i] * price[i]
        table[i, PTR], table[i, ROW] = ptr[i], i
        table[i, PRICE], table[i, AD_RATE] = price[i], ad_rate[i]
        table[i, CORRECTED_PTR] = _NOT_YET if corrected else ptr[i]
    return table


@inner
def valuation_of(
    price: Floats, ptr: Floats, ad_rate: Floats, segment: TermsArray, slots: int
) -> Valuation:
    terms, means = segment[0], (0.0, 0.0, 0.0)
    if terms.corrected:
        means = mean_logs(ad_rate, price, ptr, terms.exchange_rate)
    return Valuation(segment, terms.slot_weights[: min(slots, terms.slots, len(price))], means)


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
def _correct(table: Floats, i: int, valuation: Valuation) -> None:
    terms = valuation.segment[0]
    logs = logs_of(table[i, AD_RATE], table[i, PRICE] * terms.exchange_rate, table[i, PTR])
    times = factor(logs, valuation.means, terms.knots, terms.coefficients)
    table[i, CORRECTED_PTR] = table[i, PTR] * times


@inner
def earnings(table: Floats, slate: Ints, valuation: Valuation) -> Earnings:
    """In the common currency. Only the few ads that reach some slate have their ptr corrected."""
    ad_revenue = purchases = organic_revenue = gmv = 0.0
    for slot in range(len(slate)):
        i = slate[slot]
        if table[i, CORRECTED_PTR] == _NOT_YET:
            _correct(table, i, valuation)
        sold = valuation.slot_weights[slot] * table[i, CORRECTED_PTR]
        ad_revenue += sold * table[i, AD_FEE]
        purchases += sold
        organic_revenue += sold * table[i, SELLING_FEE]
        gmv += sold * table[i, PRICE]
    rate = valuation.segment[0].exchange_rate
    return Earnings(ad_revenue * rate, purchases, (ad_revenue + organic_revenue) * rate, gmv * rate)


@inner
def value(earned: Earnings, terms: Terms) -> float:
    total = 0.0
    for measure in range(len(earned)):
        total += terms.prices[measure] * earned[measure]
    return total


@inner
def most_valuable(table: Floats, valuation: Valuation) -> Earnings:
    """Of the best slate in any order, whether or not a weight gives it. Slot weights fall."""
    size = len(valuation.slot_weights)
    slate, values = np.zeros(size + 1, np.int64), np.full(size + 1, -1.0)
    alone = np.empty(1, np.int64)
    for i in range(len(table)):
        alone[0], slot = i, size
        own = value(earnings(table, alone, valuation), valuation.segment[0])
        while slot > 0 and own > values[slot - 1]:
            slate[slot], values[slot] = slate[slot - 1], values[slot - 1]
            slot -= 1
        slate[slot], values[slot] = i, own
    return earnings(table, slate[:size], valuation)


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

"""The most valuable slate of all, with no budget and no range of weights: the slate limit."""

import numpy as np

from darwo.ranking.choice import terms_of_value
from darwo.ranking.impressions import Impressions
from darwo.ranking.jit import FLOATS, INTS, typed_kernel
from darwo.ranking.model import Floats, Ints, Placement, Prices
from darwo.ranking.slate import candidate_table, earnings, fill_slate


def most_valuable_slates(impressions: Impressions, placement: Placement, prices: Prices) -> Floats:
    """Each impression's ad revenue, purchases and organic revenue."""
    numbers = np.array([placement.fee_rate, prices.purchase, prices.organic])
    rates, slot_weights = impressions.exchange_rates(placement), np.array(placement.slot_weights)
    return _top_slates(impressions.offsets, *impressions.numbers, rates, slot_weights, numbers)


@typed_kernel(INTS, *[FLOATS] * 7)
def _top_slates(
    offsets: Ints,
    price: Floats,
    ptr: Floats,
    ad_rate: Floats,
    fee_rate: Floats,
    exchange_rates: Floats,
    slot_weights: Floats,
    numbers: Floats,
) -> Floats:
    usual_fee_rate, purchase_price, organic_price = numbers[0], numbers[1], numbers[2]
    rows = np.empty((len(offsets) - 1, 3))
    slots, scores = np.empty(len(slot_weights), np.int64), np.empty(len(slot_weights))
    for i in range(len(rows)):
        own, rate = slice(offsets[i], offsets[i + 1]), exchange_rates[i]
        table = candidate_table(price[own], ptr[own], ad_rate[own], fee_rate[own], usual_fee_rate)
        slate = slots[: min(len(slots), len(table))]
        weight, bonus = terms_of_value(purchase_price, organic_price, rate)
        fill_slate(table, weight, bonus, slate, scores)
        ad, sold, organic = earnings(table, slate, slot_weights)
        rows[i, 0], rows[i, 1], rows[i, 2] = ad * rate, sold, organic * rate
    return rows

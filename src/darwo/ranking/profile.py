"""What is remembered of an impression, so that a weight can be picked without its candidates.

A profile is the recall-set aggregates, then the response: ad revenue, purchases and organic
revenue at each weight of the ladder, and the placement's stamp. A history is the recency-weighted
mean profile of a seed item or a category, then its count of impressions and its age in days.
"""

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from darwo.ranking.aggregates import AGGREGATE_COUNT, fill_aggregates
from darwo.ranking.jit import kernel
from darwo.ranking.model import Floats, Ints, Placement
from darwo.ranking.slate import candidate_table, earnings, fill_slate
from darwo.ranking.sweep import Path, contenders

if TYPE_CHECKING:
    from darwo.ranking.impressions import Impressions

_LADDER = (1e-5, 0.02, 0.06, 0.1, 0.16, 0.25, 0.4, 0.63, 1 - 1e-5)
STAMP = AGGREGATE_COUNT + 3 * (1 + len(_LADDER))
PROFILE_SIZE = STAMP + 1
RESPONSE_SIZE = PROFILE_SIZE - AGGREGATE_COUNT
HISTORY_SIZE = PROFILE_SIZE + 2


def ladder(placement: Placement) -> Floats:
    """The weights of the response, the current one first."""
    lowest, highest = placement.min_weight, placement.max_weight
    return np.array([placement.current_weight, *(lowest + (highest - lowest) * np.array(_LADDER))])


def stamp(placement: Placement) -> float:
    """Tells a model that a history in the shared store was measured under other settings."""
    rates = [rate for _, rate in sorted(placement.currency_rates.items())]
    numbers = np.array([*ladder(placement), *placement.slot_weights, placement.fee_rate, *rates])
    return zlib.crc32(numbers.astype("<f4").tobytes()) / 2**32


def responses_of(profiles: Floats) -> Floats:
    """For each profile, a row of earnings for each step of the ladder."""
    return profiles[:, AGGREGATE_COUNT:STAMP].reshape(len(profiles), -1, 3)


def profiles(impressions: "Impressions", placement: Placement) -> Floats:
    """A row for each impression, with money in the common currency."""
    arrays = (
        impressions.offsets,
        *impressions.numbers,
        impressions.exchange_rates(placement),
        ladder(placement),
        np.array(placement.slot_weights, np.float64),
    )
    # Compiled on first use, as reading a history needs none of it, and for one kind of array.
    views: list[Any] = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    rows = _profiles(placement.fee_rate, *views)
    rows[:, STAMP] = stamp(placement)
    return rows


@kernel
def _profiles(
    usual_fee_rate: float,
    offsets: Ints,
    prices: Floats,
    ptrs: Floats,
    ad_rates: Floats,
    fee_rates: Floats,
    exchange_rates: Floats,
    weights: Floats,
    slot_weights: Floats,
) -> Floats:
    rows = np.zeros((len(offsets) - 1, PROFILE_SIZE))
    slots, scores = np.empty(len(slot_weights), np.int64), np.empty(len(slot_weights))
    path = Path(min(weights[0], weights[1]), max(weights[0], weights[-1]), False, 0.0)
    for i in range(len(rows)):
        own = slice(offsets[i], offsets[i + 1])
        price, ptr, ad_rate, rate = prices[own], ptrs[own], ad_rates[own], exchange_rates[i]
        if len(price) == 0:
            continue
        fill_aggregates(price, ptr, ad_rate, rate, rows[i])
        slate = slots[: min(len(slots), len(price))]
        table = candidate_table(price, ptr, ad_rate, fee_rates[own], usual_fee_rate)
        pool = contenders(table, len(slate), path)
        for step in range(len(weights)):
            fill_slate(pool, weights[step], 0.0, slate, scores)
            ad, sold, organic = earnings(pool, slate, slot_weights)
            at = AGGREGATE_COUNT + 3 * step
            rows[i, at], rows[i, at + 1], rows[i, at + 2] = ad * rate, sold, organic * rate
    return rows

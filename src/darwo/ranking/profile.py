"""What is remembered of an impression, so that a weight can be picked without its candidates.

A profile is the recall-set aggregates, then the response: ad revenue, purchases and organic
revenue at each weight of the ladder, and the placement's stamp. A history is the recency-weighted
mean profile of a seed item or a category, then its count of impressions and its age in days.
"""

import zlib

import numpy as np

from darwo.ranking.aggregates import AGGREGATE_COUNT, fill_aggregates
from darwo.ranking.batch import Batch, batch_of, impression_at, rows_at
from darwo.ranking.impressions import Impressions
from darwo.ranking.jit import kernel
from darwo.ranking.measures import AD_REVENUE, MEASURE_COUNT, TOTAL_REVENUE
from darwo.ranking.model import Floats, Model, Placement
from darwo.ranking.slate import earnings, fill_slate
from darwo.ranking.sweep import Path, contenders

_LADDER = (1e-5, 0.02, 0.06, 0.1, 0.16, 0.25, 0.4, 0.63, 1 - 1e-5)
STEPS = 1 + len(_LADDER)
STAMP = AGGREGATE_COUNT + 3 * STEPS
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


def with_organic_revenue(earned: Floats) -> Floats:
    """Earnings with organic revenue in place of total revenue, as histories and predictors use."""
    apart = earned.copy()
    apart[..., TOTAL_REVENUE.column] -= earned[..., AD_REVENUE.column]
    return apart


def profiles(impressions: Impressions, placement: Placement) -> Floats:
    """A row for each impression, with money in the common currency."""
    summaries, earned = responses(batch_of(Model.of_today(placement), impressions), placement)
    response = with_organic_revenue(earned)[..., :3].reshape(len(earned), RESPONSE_SIZE - 1)
    return np.column_stack([summaries, response, np.full(len(earned), stamp(placement))])


def responses(batch: Batch, placement: Placement) -> tuple[Floats, Floats]:
    """Each impression's aggregates, and its earnings at each step of its own ladder."""
    return _responses(batch, ladder(placement))


@kernel
def _responses(batch: Batch, weights: Floats) -> tuple[Floats, Floats]:
    summaries = np.zeros((len(batch.asked), AGGREGATE_COUNT))
    earned = np.zeros((len(batch.asked), len(weights), MEASURE_COUNT))
    for i in range(len(batch.asked)):
        table, valuation = impression_at(batch, i)
        if len(table) == 0:
            continue
        terms, own, size = valuation.segment[0], rows_at(batch, i), len(valuation.slot_weights)
        fill_aggregates(
            batch.price[own], batch.ptr[own], batch.ad_rate[own], terms.exchange_rate, summaries[i]
        )
        slate, scores = np.empty(size, np.int64), np.empty(size)
        pool = contenders(table, size, Path(terms.min_weight, terms.max_weight, False, 0.0))
        for step in range(len(weights)):
            fill_slate(pool, weights[step] if step else terms.current_weight, 0.0, slate, scores)
            for measure, amount in enumerate(earnings(pool, slate, valuation)):
                earned[i, step, measure] = amount
    return summaries, earned

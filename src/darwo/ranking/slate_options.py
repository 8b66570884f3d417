"""Every slate that each impression could show: for budgets, labels and explanations."""

import math
from dataclasses import dataclass

import numpy as np

from darwo.ranking.impressions import Impressions
from darwo.ranking.jit import FLOATS, INTS, typed_kernel
from darwo.ranking.model import Floats, Ints, Placement
from darwo.ranking.slate import candidate_table, highest_ptr
from darwo.ranking.sweep import Path, bonus_path, contenders, sweep


@dataclass(frozen=True)
class SlateOptions:
    """One entry of each array for each slate, by impression and then along the swept term."""

    impression: Ints
    start: Floats
    end: Floats
    weight: Floats
    bonus: Floats
    kl: Floats
    earnings: Floats
    """Ad revenue, purchases and organic revenue, with money in the common currency."""


def slate_options(
    impressions: Impressions, placement: Placement, bonus_weight: float | None = None
) -> SlateOptions:
    """The slates along the weight; or, given `bonus_weight`, along the bonus at that weight."""
    held = math.nan if bonus_weight is None else bonus_weight
    numbers = np.array([placement.min_weight, placement.max_weight, placement.fee_rate, held])
    slot_weights = np.array(placement.slot_weights, np.float64)
    rows = _sweep_all(impressions.offsets, *impressions.numbers, numbers, slot_weights)
    impression = rows[:, 0].astype(np.int64)
    rows[:, [6, 8]] *= impressions.exchange_rates(placement)[impression, None]
    start, end, weight, bonus, kl = rows[:, 1:6].T
    return SlateOptions(impression, start, end, weight, bonus, kl, rows[:, 6:])


@typed_kernel(INTS, *[FLOATS] * 6)
def _sweep_all(
    offsets: Ints,
    price: Floats,
    ptr: Floats,
    ad_rate: Floats,
    fee_rate: Floats,
    numbers: Floats,
    slot_weights: Floats,
) -> Floats:
    lowest, highest, usual_fee_rate, held = numbers[0], numbers[1], numbers[2], numbers[3]
    found = []
    for i in range(len(offsets) - 1):
        own = slice(offsets[i], offsets[i + 1])
        table = candidate_table(price[own], ptr[own], ad_rate[own], fee_rate[own], usual_fee_rate)
        if len(table) == 0:
            continue
        best_ptr = highest_ptr(table, min(len(slot_weights), len(table)))
        path = Path(lowest, highest, False, 0.0)
        if not math.isnan(held):
            path = bonus_path(table, best_ptr, held)
        for option in sweep(contenders(table, len(best_ptr), path), best_ptr, slot_weights, path):
            ad, sold, organic = option.earned
            start, end, weight, bonus, kl, _ = option
            found.append((float(i), start, end, weight, bonus, kl, ad, sold, organic))
    rows = np.empty((len(found), 9))
    for i in range(len(found)):
        for column in range(9):
            rows[i, column] = found[i][column]
    return rows

"""The slates of many impressions and their earnings: for calibration, limits and explanations."""

from dataclasses import dataclass

import numpy as np

from darwo.ranking.batch import START, Batch, impression_at
from darwo.ranking.choice import shortlist_of, weight_path
from darwo.ranking.jit import kernel
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import (
    CORRECTED_PTR,
    earnings,
    fill_slate,
    most_valuable,
    ptr_after_correction,
)
from darwo.ranking.sweep import sweep


@dataclass(frozen=True)
class SlateOptions:
    """One entry of each array for each slate, by impression and then along the weight."""

    impression: Ints
    start: Floats
    end: Floats
    weight: Floats
    kl: Floats
    earnings: Floats


def slate_options(batch: Batch) -> SlateOptions:
    """Every slate that some range of weights gives."""
    rows = _sweep_all(batch)
    start, end, weight, kl = rows[:, 1:5].T
    return SlateOptions(rows[:, 0].astype(np.int64), start, end, weight, kl, rows[:, 5:])


@kernel
def _sweep_all(batch: Batch) -> Floats:
    found = []
    for i in range(len(batch.asked)):
        table, valuation = impression_at(batch, i)
        if len(table) == 0:
            continue
        shortlist, path = shortlist_of(table, valuation), weight_path(valuation.segment[0])
        for option in sweep(shortlist.pool, shortlist.best_ptr, valuation, path):
            found.append((i, option))
    rows = np.empty((len(found), 5 + MEASURE_COUNT))
    for row, (i, option) in enumerate(found):
        rows[row, 0], rows[row, 1], rows[row, 2] = i, option.start, option.end
        rows[row, 3], rows[row, 4] = option.weight, option.kl
        for measure in range(MEASURE_COUNT):
            rows[row, 5 + measure] = option.earned[measure]
    return rows


@kernel
def corrected_ptr(batch: Batch) -> Floats:
    """Of every candidate. It costs several times what ranking them does."""
    corrected = np.empty(len(batch.ptr))
    for i in range(len(batch.asked)):
        (table, valuation), first = impression_at(batch, i), int(batch.asked[i, START])
        for row in range(len(table)):
            corrected[first + row] = ptr_after_correction(table, row, valuation)
    return corrected


@kernel
def most_valuable_slates(batch: Batch, corrected: Floats) -> Floats:
    """The earnings of each impression's best slate of all, with no budget: the slate limit's.

    `corrected` is the batch's `corrected_ptr`, which does not depend on its prices.
    """
    earned = np.zeros((len(batch.asked), MEASURE_COUNT))
    for i in range(len(batch.asked)):
        table, valuation = impression_at(batch, i)
        for row in range(len(table)):
            table[row, CORRECTED_PTR] = corrected[int(batch.asked[i, START]) + row]
        for measure, amount in enumerate(most_valuable(table, valuation)):
            earned[i, measure] = amount
    return earned


@kernel
def slates_at(batch: Batch, weights: Floats, width: int) -> Ints:
    """Each impression's slate at a weight of its own: rows of the batch, padded with -1."""
    slates, scores = np.full((len(weights), width), -1), np.empty(width)
    for i in range(len(weights)):
        table, valuation = impression_at(batch, i)
        slate = slates[i, : len(valuation.slot_weights)]
        fill_slate(table, weights[i], 0.0, slate, scores)
        for slot in range(len(slate)):
            slate[slot] += int(batch.asked[i, START])
    return slates


def slot_earnings(batch: Batch, slates: Ints) -> Floats:
    """What each slot of these slates earns, by impression, slot and measure.

    A slate lists rows of the batch, and is padded with -1.
    """
    return _slot_earnings(batch, np.array(slates, np.int64, order="C"))


@kernel
def _slot_earnings(batch: Batch, slates: Ints) -> Floats:
    earned = np.zeros((len(slates), slates.shape[1], MEASURE_COUNT))
    alone = np.empty(1, np.int64)
    for i in range(len(slates)):
        table, valuation = impression_at(batch, i)
        seen = valuation.slot_weights
        for slot in range(min(len(seen), slates.shape[1])):
            if slates[i, slot] >= 0:
                alone[0] = slates[i, slot] - batch.asked[i, START]
                for measure, amount in enumerate(earnings(table, alone, valuation)):
                    earned[i, slot, measure] = amount * seen[slot] / seen[0]
    return earned

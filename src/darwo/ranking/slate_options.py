"""The slates of many impressions and their earnings: for calibration, limits and explanations."""

from dataclasses import dataclass

import numpy as np

from darwo.ranking.batch import END, SEGMENT, SLOTS, START, Batch, impression_at
from darwo.ranking.choice import shortlist_of, weight_path
from darwo.ranking.jit import kernel
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import earnings, fill_slate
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


def first_slot_earnings(batch: Batch) -> Floats:
    """What each candidate would earn in the first slot. Correcting ptr is most of the work."""
    offsets = np.append(batch.asked[:, START], len(batch.ptr)).astype(np.int64)
    rows = np.arange(len(batch.ptr))
    return _ad_earnings(batch, offsets, rows, np.zeros_like(rows))


@kernel
def most_valuable_slates(batch: Batch, first_slot: Floats) -> Floats:
    """The earnings of each impression's best slate of all, with no budget: the slate limit's.

    `first_slot` is from `first_slot_earnings`, and holds for any prices. Slot weights fall.
    """
    earned, worth = np.zeros((len(batch.asked), MEASURE_COUNT)), np.zeros(len(first_slot))
    for i in range(len(batch.asked)):
        start, end = int(batch.asked[i, START]), int(batch.asked[i, END])
        terms = batch.terms[int(batch.asked[i, SEGMENT])]
        for row in range(start, end):
            for measure in range(MEASURE_COUNT):
                worth[row] += terms.prices[measure] * first_slot[row, measure]
        for slot in range(min(int(batch.asked[i, SLOTS]), terms.slots, end - start)):
            best, seen = start, terms.slot_weights[slot] / terms.slot_weights[0]
            for row in range(start, end):
                best = row if worth[row] > worth[best] else best
            worth[best] = -np.inf
            for measure in range(MEASURE_COUNT):
                earned[i, measure] += seen * first_slot[best, measure]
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
    count, width = slates.shape
    rows, slots = slates.astype(np.int64).ravel(), np.tile(np.arange(width), count)
    earned = _ad_earnings(batch, np.arange(count + 1) * width, rows, slots)
    return earned.reshape(count, width, MEASURE_COUNT)


@kernel
def _ad_earnings(batch: Batch, offsets: Ints, rows: Ints, slots: Ints) -> Floats:
    """Of each of these rows in its slot. `offsets` says where each impression's begin."""
    earned = np.zeros((len(rows), MEASURE_COUNT))
    alone = np.empty(1, np.int64)
    for i in range(len(offsets) - 1):
        table, valuation = impression_at(batch, i)
        seen = valuation.slot_weights
        for ad in range(offsets[i], offsets[i + 1]):
            if rows[ad] >= 0 and slots[ad] < len(seen):
                alone[0] = rows[ad] - batch.asked[i, START]
                for measure, amount in enumerate(earnings(table, alone, valuation)):
                    earned[ad, measure] = amount * seen[slots[ad]] / seen[0]
    return earned

"""The paper's summary of a recall set. Feast's on-demand view wraps this."""

import math

import numpy as np
from numpy.typing import ArrayLike

from darwo.ranking.jit import inner, kernel
from darwo.ranking.model import Floats

_STATISTICS = ("max", "min", "mean", "median", "std")
AGGREGATE_NAMES = (
    "recall_size",
    *(f"{column}_{name}" for column in ("price", "ptr", "ad_rate") for name in _STATISTICS),
)
AGGREGATE_COUNT = len(AGGREGATE_NAMES)


def aggregates(price: ArrayLike, ptr: ArrayLike, ad_rate: ArrayLike) -> Floats:
    """The values of AGGREGATE_NAMES. Deviations are the population's; no candidates give zeros."""
    columns = np.array([price, ptr, ad_rate], dtype=np.float64)
    summary = np.empty(AGGREGATE_COUNT)
    _aggregate_columns(columns, summary)
    return summary


@kernel
def _aggregate_columns(columns: Floats, summary: Floats) -> None:
    fill_aggregates(columns[0], columns[1], columns[2], 1.0, summary)


@inner
def fill_aggregates(
    price: Floats, ptr: Floats, ad_rate: Floats, exchange_rate: float, summary: Floats
) -> None:
    scratch = np.empty(len(price))
    summary[0] = len(price)
    _describe(price, scratch, summary[1:6])
    _describe(ptr, scratch, summary[6:11])
    _describe(ad_rate, scratch, summary[11:16])
    for i in range(1, 6):
        summary[i] *= exchange_rate


@inner
def _describe(values: Floats, scratch: Floats, summary: Floats) -> None:
    count = len(values)
    if count == 0:
        for i in range(len(summary)):
            summary[i] = 0.0
        return
    # Summing around one of the values keeps a deviation of zero exact.
    origin = highest = lowest = values[0]
    total = squares = 0.0
    for i in range(count):
        scratch[i] = values[i]
        highest, lowest = max(highest, values[i]), min(lowest, values[i])
        total += values[i] - origin
        squares += (values[i] - origin) ** 2
    summary[0], summary[1], summary[2] = highest, lowest, origin + total / count
    summary[3] = _median(scratch)
    summary[4] = math.sqrt(max(0.0, squares / count - (total / count) ** 2))


@inner
def _median(values: Floats) -> float:
    """Quickselect, in place."""
    middle, start, end, below = len(values) // 2, 0, len(values), -np.inf
    luck = 1
    while True:
        # Pseudo-random pivots keep sorted and patterned input linear.
        luck = (luck * 1103515245 + 12345) & 0x7FFFFFFF
        a, b, c = values[start], values[start + (luck * (end - start) >> 31)], values[end - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _move_below(values, start, end, pivot)
        if split > middle:
            end = split
            continue
        if split == start:
            split = _move_below(values, start, end, np.nextafter(pivot, np.inf))
            if split > middle or split == start:
                break
        for i in range(start, split if split == middle else start):
            below = max(below, values[i])
        start = split
    return float(pivot if len(values) % 2 or start < middle else (below + pivot) / 2)


@inner
def _move_below(values: Floats, start: int, end: int, pivot: float) -> int:
    """Partition without branches, which a processor could not predict here."""
    split = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(end)):
        moved = values[i]
        values[i], values[split] = values[split], moved
        split += np.uint64(moved < pivot)
    return int(np.int64(split))

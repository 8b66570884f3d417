"""Every distinct slate along the weight, or along the bonus, found exactly.

A score is a line in either term, so the slate changes only where two lines cross. KL is not
monotone in the weight, so every slate has to be visited.
"""

from typing import NamedTuple

import numpy as np

from darwo.ranking.jit import inner
from darwo.ranking.measures import Earnings
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import (
    AD_FEE,
    COLUMN_COUNT,
    PTR,
    Valuation,
    earnings,
    fill_slate,
    score,
    slate_kl,
)

# A narrower range is rounding: no caller could reproduce its slate from the weight.
_NARROWEST = 1e-9
# A pool of over this many lines for each slot is split and pruned, so a crowd is not quadratic.
_CROWD, _PRUNED_CROWD = 20, 5
# Lines visited, for each slot, before the rest of the path is only sampled. It takes thousands of
# candidates on one convex curve, and those would otherwise hold up other requests.
_MOST_WORK, _SAMPLES = 200_000, 16


Corners = tuple[tuple[float, float], tuple[float, float], tuple[float, float]]
"""Three pairs of a weight and a bonus."""


class Path(NamedTuple):
    """The terms of the score from `start` to `end`, of which one is held."""

    start: float
    end: float
    along_bonus: bool
    held: float


class Option(NamedTuple):
    """A slate, the range of the swept term that gives it, and terms well inside that range."""

    start: float
    end: float
    weight: float
    bonus: float
    kl: float
    earned: Earnings


@inner
def terms_at(path: Path, at: float) -> tuple[float, float]:
    return (path.held, at) if path.along_bonus else (at, path.held)


@inner
def contenders(table: Floats, size: int, path: Path) -> Floats:
    """The candidates that may reach the slate somewhere on the path, in their order. O(n)."""
    slate, scores = np.empty(size, np.int64), np.empty(size)
    # Slates change fastest near the start, so a slate from there is a tight bar at both ends.
    weight, bonus = terms_at(path, path.start + 0.15 * (path.end - path.start))
    fill_slate(table, weight, bonus, slate, scores)
    first, last = terms_at(path, path.start), terms_at(path, path.end)
    return rivals(table, slate, (first, last, last))


@inner
def rivals(table: Floats, slate: Ints, corners: Corners) -> Floats:
    """The candidates that may reach a slate of this size at some terms between the corners.

    The lowest score in any one slate is concave in the terms. A candidate that is under it at
    every corner is under it throughout, and so is never shown.
    """
    (first_weight, first_bonus), (next_weight, next_bonus), (last_weight, last_bonus) = corners
    first_bar = next_bar = last_bar = np.inf
    for i in slate:
        first_bar = min(first_bar, score(table, i, first_weight, first_bonus) * (1 - 1e-12))
        next_bar = min(next_bar, score(table, i, next_weight, next_bonus) * (1 - 1e-12))
        last_bar = min(last_bar, score(table, i, last_weight, last_bonus) * (1 - 1e-12))
    kept, count = np.empty((len(table), COLUMN_COUNT)), 0
    for i in range(len(table)):
        if (
            (score(table, i, first_weight, first_bonus) >= first_bar)
            | (score(table, i, next_weight, next_bonus) >= next_bar)
            | (score(table, i, last_weight, last_bonus) >= last_bar)
        ):
            for column in range(COLUMN_COUNT):
                kept[count, column] = table[i, column]
            count += 1
    return kept[:count]


@inner
def _slope(table: Floats, i: int, path: Path) -> float:
    return float(table[i, PTR] * (1.0 if path.along_bonus else table[i, AD_FEE]))


@inner
def _lines_in_order(table: Floats, path: Path, slate: Ints) -> Floats:
    """Intercept and slope of each score: the slate's in its order, then the others'."""
    weight, bonus = terms_at(path, 0.0)
    lines, outside = np.empty((len(table), 2)), len(slate)
    for i in range(len(table)):
        place = outside
        for slot in range(len(slate)):
            place = slot if slate[slot] == i else place
        outside += place == outside
        lines[place, 0], lines[place, 1] = score(table, i, weight, bonus), _slope(table, i, path)
    return lines


@inner
def _pass_next_crossing(lines: Floats, size: int, now: float, end: float) -> float:
    """Swap the two lines whose crossing next changes the slate. Returns where, or `end`."""
    soonest, overtaken, overtaker = end, 0, 0
    for lower in range(1, len(lines)):
        upper = min(lower, size) - 1
        gain = lines[lower, 1] - lines[upper, 1]
        crossing = max(now, (lines[upper, 0] - lines[lower, 0]) / gain) if gain > 0 else np.inf
        # Where many lines meet, taking the steepest first saves a swap for each of the others.
        if crossing < soonest or (crossing == soonest and lines[lower, 1] > lines[overtaker, 1]):
            soonest, overtaken, overtaker = crossing, upper, lower
    for column in range(2):
        moved = lines[overtaken, column]
        lines[overtaken, column], lines[overtaker, column] = lines[overtaker, column], moved
    return soonest


@inner
def sweep(table: Floats, best_ptr: Floats, valuation: Valuation, path: Path) -> list[Option]:
    """Each slate on the path, in order. `table` has been through `contenders`."""
    size = len(best_ptr)
    slate, scores = np.empty(size, np.int64), np.empty(size)
    options: list[Option] = []
    waiting, work, crowd = [(table, path)], _MOST_WORK * size, _CROWD * size
    while waiting:
        pool, part = waiting.pop()
        if len(pool) > crowd and work > 0:
            early, late = _halves(part)
            before, after = contenders(pool, size, early), contenders(pool, size, late)
            work, crowd = work - len(pool), _PRUNED_CROWD * size
            if min(len(before), len(after)) < 0.8 * len(pool) and part.start < early.end < part.end:
                waiting.append((after, late))
                waiting.append((before, early))
                continue

        weight, bonus = terms_at(part, part.start)
        fill_slate(pool, weight, bonus, slate, scores)
        lines, start, is_first = _lines_in_order(pool, part, slate), part.start, True
        while start < part.end or len(options) == 0:
            if work > 0:
                now, work = _pass_next_crossing(lines, size, start, part.end), work - len(pool)
            else:
                now = min(
                    part.end, start + max((part.end - part.start) / _SAMPLES, _NARROWEST * start)
                )
            if now - start > _NARROWEST * max(1.0, now) or (now == part.end and len(options) == 0):
                # Ranked afresh, so that what is judged is what these terms give, rounding included.
                weight, bonus = terms_at(part, (start + now) / 2)
                fill_slate(pool, weight, bonus, slate, scores)
                kl, earned = slate_kl(best_ptr, pool, slate), earnings(pool, slate, valuation)
                if is_first and len(options) > 0 and options[-1].earned == earned:
                    start = options.pop().start  # The split fell inside this slate's range.
                    weight, bonus = terms_at(part, (start + now) / 2)
                options.append(Option(start, now, weight, bonus, kl, earned))
                is_first = False
            start = now
    return options


@inner
def _halves(path: Path) -> tuple[Path, Path]:
    """A bonus spans many powers of ten, so its middle is the geometric one."""
    start, end, along_bonus, held = path
    middle = max((start * end) ** 0.5, end / 1024) if along_bonus else (start + end) / 2
    return Path(start, middle, along_bonus, held), Path(middle, end, along_bonus, held)


@inner
def bonus_path(table: Floats, best_ptr: Floats, weight: float) -> Path:
    """From no bonus to one that is large enough to give the order of ptr."""
    richest, closest = 1.0, 1.0
    for i in range(len(table)):
        richest = max(richest, score(table, i, weight, 0.0))
        for ptr in best_ptr:
            gap = ptr - table[i, PTR]
            closest = min(closest, gap if gap > 1e-12 else 1.0)
    return Path(0.0, 2 * richest / closest, True, weight)

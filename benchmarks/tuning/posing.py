"""Turns any model of a market into a problem with a known optimum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.tuning.problems import HIGH, LOW, SCORES, Array, Problem, Segment

Totals = Callable[[Array], tuple[Array, Array]]  # (points, thresholds) to ads and clicks per query


@dataclass(frozen=True)
class Shape:
    market: Callable[[int, np.random.Generator], Totals]
    dims: int = 1
    controls: tuple[float, float] = (0.44, 0.6)
    mirrored: bool = False  # the thresholds are caps: raising them admits ads


def along(threshold: Array, curve: Array) -> Array:
    return np.interp(threshold, SCORES, curve)


def above(weights: Array) -> Array:
    """The total weight of the scores from each threshold up."""
    return np.cumsum(weights[::-1])[::-1]


def fill(eligible: Array, slots: int) -> Array:
    """Ads shown per query, when a Poisson number of eligible ads compete for the slots."""
    return stats.poisson.sf(np.arange(slots)[:, None], eligible).sum(axis=0)


def separate(segment: Segment) -> Callable[[int, np.random.Generator], Totals]:
    """A market of segments that do not affect each other, with a threshold each."""

    def market(dims: int, rng: np.random.Generator) -> Totals:
        curves, traffic = [segment(rng) for _ in range(dims)], rng.dirichlet(np.full(dims, 3.0))

        def totals(x: Array) -> tuple[Array, Array]:
            parts = [[along(t, c) for c in pair] for t, pair in zip(x.T, curves, strict=True)]
            return tuple(np.tensordot(traffic, np.array(parts), 1))

        return totals

    return market


def pose(shape: Shape, rng: np.random.Generator) -> Problem:
    """Draws the market, control, units, tolerance and noise. Some gain is always within reach."""
    totals = shape.market(shape.dims, rng)
    control = rng.uniform(*shape.controls, shape.dims)
    unit = 10.0 ** rng.integers(-2, 3, shape.dims) * (-1 if shape.mirrored else 1)

    def truth(x: Array) -> tuple[Array, Array]:
        ads, clicks = np.divide(
            totals(np.reshape(x, (-1, shape.dims)) / unit), totals(control[None])
        )
        return 100 * (ads - 1), 100 * (clicks / ads - 1)

    points = rng.uniform(LOW - 0.02, HIGH + 0.02, (4000, shape.dims)).clip(LOW, HIGH)
    tolerance = float(-truth(points * unit)[1].min() * rng.uniform(0.15, 0.8))
    for spread in 0.1 * 0.7 ** np.arange(14):  # closes in on the optimum
        scale, ctr = truth(points * unit)
        order = np.argsort(np.where(ctr >= -tolerance, -scale, np.inf))
        best, best_scale, leaders = points[order[0]], float(scale[order[0]]), points[order[:20]]
        nearby = rng.normal(leaders.repeat(50, axis=0), spread).clip(LOW, HIGH)
        points = np.vstack([leaders, nearby])
    if min(tolerance, best_scale) <= 0.05:
        return pose(shape, rng)
    bounds = np.sort(np.outer(unit, [LOW, HIGH]))
    ctr_se = tolerance * float(np.exp(rng.uniform(np.log(0.08), np.log(0.7))))
    return Problem(bounds, control * unit, tolerance, ctr_se, truth, best * unit, best_scale)

"""What is known of ad filters before any test, as random sketches of how the lifts might run.

Each threshold's range is cut into cells, and a sketch gives the lift that crossing each cell adds.
The surrogate then bends it to the data, by as much as the sketch allows. The numbers here were
chosen for how well they forecast the development problems in benchmarks/tuning.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from darwo.training.afa.space import Array

CELLS = 40
CENTRES = (np.arange(CELLS) + 0.5) / CELLS
ORDERS = np.arange(10)
WAVES = np.cos(np.pi * np.outer(CENTRES, ORDERS))

Shape = tuple[int, int, int]  # (sketches, thresholds, 1)


@dataclass(frozen=True)
class Sketches:
    """BasisCurves of size 1, with the standard deviation of each way in which they may be wrong."""

    steps: Array  # (sketches, thresholds, cells)
    level: float  # all the steps together are larger or smaller
    bend: Array  # (sketches, thresholds, waves): they are, in waves along one threshold
    free: Array  # (sketches,): a part follows no sketch, as where thresholds interact
    drift: Array  # (sketches,): results vary by more than their standard errors say


def floor_chance(origin: Array) -> Array:
    """The chance that each threshold is a floor, which admits more ads as it falls.

    Most are. But bounds that lie almost wholly above the control suggest a cap.
    """
    return np.interp(origin, [0.0, 0.15, 0.5, 0.7], [0.1, 0.4, 0.85, 0.96])


def scale_sketches(origin: Array, count: int, rng: np.random.Generator) -> Sketches:
    """Scale grows as a filter loosens, and mostly ever more slowly, as the slots fill."""
    shape = (count, len(origin), 1)
    direction = np.where(rng.random(shape) < floor_chance(origin)[:, None], -1, 1)
    slowing = rng.normal(1.0, 1.1, shape)
    ads = np.exp(-slowing * direction * CENTRES + 0.25 * _wiggles(shape, rng))
    ads *= 1 - 0.97 * _band(shape, 0.15, rng)  # scores that few ads have
    ads *= 1 + rng.exponential(1.5, shape) * _band(shape, 0.15, rng)  # or that many do
    traffic = rng.lognormal(0, 0.5, shape) / ads.sum(axis=2, keepdims=True)
    return _with_doubt(direction * ads * traffic, free=0.02, rng=rng)


def scale_sizes(fitted: Array, rng: np.random.Generator) -> Array:
    """Only the data say how large scale lifts are. But a filter may do next to nothing."""
    inert = rng.random(len(fitted)) < 0.1
    return fitted * np.where(inert, rng.normal(0, 0.05, len(fitted)), 1)


def cost_sketches(scale_steps: Array, rng: np.random.Generator) -> Sketches:
    """Each ad that a filter admits costs some CTR, and the later ones tend to cost more."""
    count, thresholds, _ = scale_steps.shape
    shape = (count, thresholds, 1)
    looseness = np.where(scale_steps.sum(axis=2, keepdims=True) < 0, 1 - CENTRES, CENTRES)
    cost = np.exp(rng.normal(0.4, 0.7, shape) * looseness + 0.15 * _wiggles(shape, rng))
    spam = expit((looseness - rng.uniform(0.15, 0.95, shape)) * CELLS)
    cost *= 1 + (rng.random(shape) < 0.25 / thresholds) * rng.lognormal(2.2, 1.0, shape) * spam
    cost *= rng.lognormal(0, 0.35, shape) / cost.mean(axis=2, keepdims=True)
    cost *= 1 - rng.uniform(-1, 4, shape) * _band(shape, 0.3, rng)  # ads that are scored wrongly
    # A threshold that gains more ads than another tends to pay less for each.
    cost /= np.abs(scale_steps).sum(axis=2, keepdims=True) ** 0.3
    return _with_doubt(-scale_steps * cost, free=0.03, rng=rng)


def cost_sizes(limit: float, count: int, rng: np.random.Generator) -> Array:
    """A limit is usually reached somewhere within the bounds. The tails allow for anything."""
    sizes: Array = 2.6 * limit * np.exp(0.4 * rng.standard_t(2, count).clip(-15, 15))
    sizes[rng.random(count) < 0.06] *= -1  # the new ads may be better than the old
    return sizes


def _with_doubt(steps: Array, free: float, rng: np.random.Generator) -> Sketches:
    count, thresholds = len(steps), steps.shape[1]
    spectrum = (1 + (ORDERS / rng.uniform(1, 4, (count, 1, 1))) ** 2) ** -0.75
    return Sketches(
        steps=steps / np.abs(steps).sum(axis=(1, 2), keepdims=True),
        level=0.25,
        bend=0.25 * rng.lognormal(0, 0.5, (count, 1, 1)) * spectrum.repeat(thresholds, axis=1),
        free=free * rng.lognormal(0, 1.3, count),
        drift=0.04 * rng.lognormal(0, 1, count) * (rng.random(count) < 0.03),
    )


def _wiggles(shape: Shape, rng: np.random.Generator) -> Array:
    weights = rng.normal(size=(*shape[:2], len(ORDERS) - 1)) / ORDERS[1:]
    return np.tensordot(weights, WAVES[:, 1:].T, 1)


def _band(shape: Shape, chance: float, rng: np.random.Generator) -> Array:
    """With the given chance, 1 on some stretch of the range. Otherwise 0."""
    distance = np.square((CENTRES - rng.uniform(0.1, 0.9, shape)) / rng.uniform(0.05, 0.2, shape))
    band: Array = (rng.random(shape) < chance) / (1 + distance * np.square(distance))
    return band

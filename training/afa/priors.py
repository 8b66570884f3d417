"""The prior over lift curves when there is no log: a random sample of Gaussian processes.

Each threshold's range is cut into cells. A process's mean function is piecewise linear, given by
the lift that crossing each cell adds. The numbers here were chosen for how well they forecast the
development problems in benchmarks/tuning.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from darwo.training.afa.space import Array

CELLS = 40
CENTRES = (np.arange(CELLS) + 0.5) / CELLS
ORDERS = np.arange(10)
COSINES = np.cos(np.pi * np.outer(CENTRES, ORDERS))
USUAL_LOSS = 2.6
"""The median loss across the whole of the bounds, as a multiple of its limit."""

Shape = tuple[int, int, int]  # (components, thresholds, 1)
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Components:
    """The Gaussian processes of a mixture, along the first axis of every field.

    A draw from one has the increments `size * increments * (1 + level + shape(cell))`, plus a
    stationary residual process. `level` is normal, and `shape` is a cosine series with normal
    coefficients.
    """

    size: Array
    """In points of lift. The other fields are relative to it."""
    increments: Array
    """(components, thresholds, cells). Their absolute values add up to 1."""
    level_sd: Array
    shape_sd: Array
    """(components, thresholds, cosines)"""
    residual_sd: Array
    """Of what the increments cannot express, such as an interaction of thresholds."""
    extra_noise_sd: Array
    """Of any variation in results beyond their standard errors."""

    def where(self, keep: Mask, others: "Components") -> "Components":
        """These components where `keep` is true, and the others elsewhere."""
        pairs = ((getattr(self, f.name), getattr(others, f.name)) for f in fields(self))
        return Components(*(np.where(keep, ours.T, theirs.T).T for ours, theirs in pairs))


def floor_chance(origin: Array) -> Array:
    """The chance that each threshold is a floor, which admits more ads as it falls.

    Most are. But bounds that lie almost wholly above the control suggest a cap.
    """
    return np.interp(origin, [0.0, 0.15, 0.5, 0.7], [0.1, 0.4, 0.85, 0.96])


def scale_increments(origin: Array, count: int, rng: np.random.Generator) -> Array:
    """Scale grows as a filter loosens, and mostly ever more slowly, as the slots fill."""
    shape = (count, len(origin), 1)
    direction = np.where(rng.random(shape) < floor_chance(origin)[:, None], -1, 1)
    slowing = rng.normal(1.0, 1.1, shape)
    ads = np.exp(-slowing * direction * CENTRES + 0.25 * _smooth_noise(shape, rng))
    ads *= 1 - 0.97 * _band(shape, 0.15, rng)  # scores that few ads have
    ads *= 1 + rng.exponential(1.5, shape) * _band(shape, 0.15, rng)  # or that many do
    traffic = rng.lognormal(0, 0.5, shape) / ads.sum(axis=2, keepdims=True)
    increments: Array = direction * ads * traffic
    return increments


def scale_sizes(fitted: Array, rng: np.random.Generator) -> Array:
    """Only the data say how large scale lifts are. But a filter may do next to nothing."""
    inert = rng.random(len(fitted)) < 0.1
    return fitted * np.where(inert, rng.normal(0, 0.05, len(fitted)), 1)


def loss_increments(scale: Array, rng: np.random.Generator) -> Array:
    """Each ad that a filter admits costs some CTR, and the later ones tend to cost more."""
    count, thresholds, _ = scale.shape
    shape, looseness = (count, thresholds, 1), _looseness(scale)
    cost = np.exp(rng.normal(0.4, 0.7, shape) * looseness + 0.15 * _smooth_noise(shape, rng))
    spam = expit((looseness - rng.uniform(0.15, 0.95, shape)) * CELLS)
    cost *= 1 + (rng.random(shape) < 0.25 / thresholds) * rng.lognormal(2.2, 1.0, shape) * spam
    cost *= rng.lognormal(0, 0.35, shape) / cost.mean(axis=2, keepdims=True)
    cost *= 1 - rng.uniform(-1, 4, shape) * _band(shape, 0.3, rng)  # ads that are scored wrongly
    # A threshold that gains more ads than another tends to pay less for each.
    cost /= np.abs(scale).sum(axis=2, keepdims=True) ** 0.3
    increments: Array = -scale * cost
    return increments


def loss_sizes(limit: float, count: int, rng: np.random.Generator) -> Array:
    """A limit is usually reached somewhere within the bounds. The tails allow for anything."""
    sizes: Array = USUAL_LOSS * limit * np.exp(0.4 * rng.standard_t(2, count).clip(-15, 15))
    sizes[rng.random(count) < 0.06] *= -1  # the new ads may be better than the old
    return sizes


def revenue_increments(scale: Array, rng: np.random.Generator) -> Array:
    """Revenue may peak: the first ads admitted earn, and later ones displace better ads."""
    shape = (len(scale), scale.shape[1], 1)
    earned = rng.uniform(-0.3, 1.6, shape) - _looseness(scale) + 0.1 * _smooth_noise(shape, rng)
    increments: Array = scale * earned * rng.lognormal(0, 0.35, shape)
    return increments


def components(increments: Array, residual_sd: float, rng: np.random.Generator) -> Components:
    """Processes of size 1 around these mean functions, with hyperparameters drawn at random."""
    count, thresholds = len(increments), increments.shape[1]
    spectrum = (1 + (ORDERS / rng.uniform(1, 4, (count, 1, 1))) ** 2) ** -0.75
    return Components(
        size=np.ones(count),
        increments=normalised(increments),
        level_sd=np.full(count, 0.25),
        shape_sd=0.25 * rng.lognormal(0, 0.5, (count, 1, 1)) * spectrum.repeat(thresholds, axis=1),
        residual_sd=residual_sd * rng.lognormal(0, 1.3, count),
        extra_noise_sd=0.04 * rng.lognormal(0, 1, count) * (rng.random(count) < 0.03),
    )


def total_variation(increments: Array) -> Array:
    """The sum of absolute increments over all thresholds and cells."""
    total: Array = np.abs(increments).sum(axis=(-2, -1))
    return total


def normalised(increments: Array) -> Array:
    """With a total variation of 1, unless they are all 0."""
    return increments / np.maximum(total_variation(increments), 1e-300)[..., None, None]


def _looseness(scale: Array) -> Array:
    """Each cell's place from 0 at the strict bound to 1 at the loose one."""
    return np.where(scale.sum(axis=2, keepdims=True) < 0, 1 - CENTRES, CENTRES)


def _smooth_noise(shape: Shape, rng: np.random.Generator) -> Array:
    weights = rng.normal(size=(*shape[:2], len(ORDERS) - 1)) / ORDERS[1:]
    return np.tensordot(weights, COSINES[:, 1:].T, 1)


def _band(shape: Shape, chance: float, rng: np.random.Generator) -> Array:
    """With the given chance, 1 on some stretch of the range. Otherwise 0."""
    distance = np.square((CENTRES - rng.uniform(0.1, 0.9, shape)) / rng.uniform(0.05, 0.2, shape))
    band: Array = (rng.random(shape) < chance) / (1 + distance * np.square(distance))
    return band

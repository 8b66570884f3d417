"""What is known of ad filters before any test, as random draws of how the lifts might run.

Each threshold's range is cut into cells, and a draw gives the lift that crossing each cell adds.
A draw is only a sketch: the surrogate bends it to the data, by as much as the draw allows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from darwo.training.afa.space import Array

CELLS = 40
CENTRES = (np.arange(CELLS) + 0.5) / CELLS
ORDERS = np.arange(10)
WAVES = np.cos(np.pi * np.outer(CENTRES, ORDERS))

P = dict(
    trend=0.6,
    trend_sd=0.9,
    wig=0.35,
    share=0.4,
    gap=0.15,
    bump=0.15,
    ctrend=0.6,
    ctrend_sd=0.7,
    cwig=0.25,
    cshare=0.35,
    cliff=0.25,
    rebound=0.2,
    amp=2.7,
    amp_sd=0.45,
    bend=0.2,
    cbend=0.2,
    free=0.02,
    cfree=0.02,
    free_sd=1.3,
    level=0.25,
    clevel=0.25,
    wrong=0.06,
)


@dataclass(frozen=True)
class Sketches:
    steps: Array  # (draws, thresholds, cells)
    level: Array  # (draws,) relative doubt about the size of all steps together
    bend: Array  # (draws, thresholds, waves) relative doubt about each wave along each threshold
    free: Array  # (draws,) size of the part that follows no sketch, such as interactions


def loosening(origin: Array) -> Array:
    """The chance that each threshold admits more ads as it falls, and not as it rises.

    Most are floors on a score. But bounds that lie mostly above the control suggest a cap.
    """
    return np.interp(origin, [0.0, 0.15, 0.5, 0.7], [0.1, 0.4, 0.85, 0.96])


def scale_sketches(origin: Array, draws: int, rng: np.random.Generator) -> Sketches:
    """Scale grows as a filter loosens, ever more slowly as the slots fill. Its size is 1."""
    shape = (draws, len(origin), 1)
    falls = rng.random(shape) < loosening(origin)[:, None]
    trend = rng.normal(P["trend"], P["trend_sd"], shape) * np.where(falls, 1, -1)
    density = np.exp(trend * CENTRES + P["wig"] * _wiggles(shape, rng))
    density *= 1 - 0.97 * _band(shape, P["gap"], rng)  # scores that few ads have
    density *= 1 + rng.exponential(1.5, shape) * _band(shape, P["bump"], rng)  # or that many do
    traffic = rng.lognormal(0, P["share"], shape) / density.sum(axis=2, keepdims=True)
    steps = _unit(density * traffic) * np.where(falls, -1, 1)
    return _with_doubt(steps, P["level"], P["bend"], P["free"], rng)


def cost_sketches(scale_steps: Array, rng: np.random.Generator) -> Sketches:
    """Each ad that a filter admits costs some CTR, and the later ones cost more. Its size is 1."""
    shape = (*scale_steps.shape[:2], 1)
    looseness = np.where(scale_steps.sum(axis=2, keepdims=True) < 0, 1 - CENTRES, CENTRES)
    trend = rng.normal(P["ctrend"], P["ctrend_sd"], shape)
    cost = np.exp(trend * looseness + P["cwig"] * _wiggles(shape, rng))
    spam = expit((looseness - rng.uniform(0.15, 0.95, shape)) * CELLS)
    cost *= 1 + _sometimes(shape, P["cliff"], rng) * rng.lognormal(2.2, 1.0, shape) * spam
    cost *= rng.lognormal(0, P["cshare"], shape) / cost.mean(axis=2, keepdims=True)
    cost *= 1 - rng.uniform(-1, 4, shape) * _band(shape, P["rebound"], rng)  # ads scored wrongly
    return _with_doubt(_unit(-scale_steps * cost), P["clevel"], P["cbend"], P["cfree"], rng)


def cost_sizes(limit: float, draws: int, rng: np.random.Generator) -> Array:
    """People set bounds and limits so that the limit usually binds somewhere within the bounds."""
    sizes = limit * P["amp"] * np.exp(P["amp_sd"] * rng.standard_t(2, draws).clip(-15, 15))
    return np.where(rng.random(draws) < P["wrong"], -sizes, sizes)


def _with_doubt(
    steps: Array, level: float, bend: float, free: float, rng: np.random.Generator
) -> Sketches:
    draws = len(steps)
    spectrum = (1 + (ORDERS / rng.uniform(1, 4, (draws, 1, 1))) ** 2) ** -0.75
    return Sketches(
        steps,
        np.full(draws, level),
        bend * rng.lognormal(0, 0.5, (draws, 1, 1)) * spectrum.repeat(steps.shape[1], axis=1),
        free * rng.lognormal(0, P["free_sd"], draws),
    )


def _unit(steps: Array) -> Array:
    return steps / (np.abs(steps).sum(axis=(1, 2), keepdims=True) + 1e-300)


def _wiggles(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    weights = rng.normal(size=(*shape[:2], len(ORDERS) - 1)) / ORDERS[1:]
    return np.tensordot(weights, WAVES[:, 1:].T, 1)


def _sometimes(shape: tuple[int, ...], chance: float, rng: np.random.Generator) -> Array:
    return (rng.random(shape) < chance).astype(float)


def _band(shape: tuple[int, ...], chance: float, rng: np.random.Generator) -> Array:
    """Now and then, 1 on some stretch of the range. Otherwise 0."""
    offset = (CENTRES - rng.uniform(0.1, 0.9, shape)) / rng.uniform(0.05, 0.2, shape)
    return _sometimes(shape, chance, rng) / (1 + np.square(np.square(offset)) * offset * offset)

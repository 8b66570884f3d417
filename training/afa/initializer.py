"""The Initializer: the arms to run before there are any results."""

import numpy as np
from scipy.stats import qmc

from darwo.training.afa.priors import floor_chance
from darwo.training.afa.space import Array

RUNGS = (0.2, 0.6)  # the first and last, as shares of the way from the control to the loose bound
LEAN = 1.3


def cautious_arms(origin: Array, count: int) -> Array:
    """A ladder from the control toward looser filters, which stops well short of the bounds.

    With several thresholds, each arm loosens some far more than others, to tell them apart.
    """
    room = np.where(floor_chance(origin) >= 0.5, 0, 1) - origin
    depths = (np.linspace(*RUNGS, count) if count > 1 else np.mean([RUNGS], axis=1))[:, None]
    if len(origin) > 1:
        depths = (depths + depths.mean()) / 2 * (1 + LEAN * _leanings(count, len(origin)))
    return np.clip(origin + room * depths, 0, 1)


def random_arms(dims: int, count: int, rng: np.random.Generator) -> Array:
    """The paper's start: random thresholds from across the bounds."""
    points: Array = qmc.LatinHypercube(dims, rng=rng).random(count)
    return points


def without_nearest(points: Array, pending: Array) -> Array:
    """Lets each pending arm stand in for the point that is most like it."""
    for arm in pending:
        points = np.delete(points, np.square(points - arm).sum(axis=1).argmin(), axis=0)
    return points


def _leanings(count: int, dims: int) -> Array:
    """Waves across the thresholds. Each three arms take one wave, a third of a turn apart."""
    trio, place = np.divmod(np.arange(count)[:, None], 3)
    frequency = 1 + trio % (dims // 2)
    turns = place / np.clip(count, 2, 3) + frequency * np.arange(dims) / dims
    leanings: Array = np.cos(2 * np.pi * turns + 0.5 + trio)
    return leanings

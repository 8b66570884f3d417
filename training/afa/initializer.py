"""The Initializer: the arms to run before there are any results."""

import numpy as np
from scipy.stats import qmc

from darwo.training.afa.priors import floor_chance
from darwo.training.afa.space import Array
from darwo.training.afa.utility import Utility

DEPTHS = (0.2, 0.6)
"""Of the first and last arm, as shares of the way from the control to the loose bound."""
CONTRAST = 1.3
"""How far the depths of an arm's thresholds differ, as a share of their mean."""
# The CTR loss that a log predicts for the first arms, in tolerances:
STRICT_LOSS = -0.7
LOOSE_LOSSES = (1.45, 3.0)  # the least and the most
LEAST_SPACING = 0.04


def cautious_arms(origin: Array, count: int) -> Array:
    """Evenly spaced arms from the control toward looser filters, well short of the bounds.

    With several thresholds, each arm loosens some far more than others, to tell them apart.
    """
    room = np.where(floor_chance(origin) >= 0.5, 0, 1) - origin
    depths = (np.linspace(*DEPTHS, count) if count > 1 else np.mean([DEPTHS], axis=1))[:, None]
    if len(origin) > 1:
        depths = (depths + depths.mean()) / 2 * (1 + CONTRAST * _contrasts(count, len(origin)))
    return np.clip(origin + room * depths, 0, 1)


def calibrating_arms(utility: Utility) -> Array:
    """Up to three arms that measure how far a log's CTR curve is from the true one.

    They are the best thresholds at the tolerance, on the strict side of the control, and past the
    tolerance. The strict arm harms no user, and its difference from the others is free of the
    control group's error, which they share. The loose arm goes as far as it would with no log, if
    the log deems that bearable, so that a misleading log is found out.
    """
    surrogate = utility.surrogate
    usual = surrogate.lifts(surrogate.origin[None] * (1 - DEPTHS[1]))
    loss, usual_loss = (
        -np.median(lifts["ctr"], axis=0) / surrogate.limits["ctr"]
        for lifts in (utility.lifts, usual)
    )
    overshoot = np.median(utility.overshoot(utility.lifts), axis=0)
    gain = utility.lifts[utility.objective].mean(axis=0)
    if not overshoot[gain > 0].any():
        # The log sees no limit, but its word alone is no reason to test the loosest filter.
        return cautious_arms(surrogate.origin, 3)
    points = utility.points[:1]  # the control
    for most in (1.0, STRICT_LOSS, np.clip(usual_loss[0], *LOOSE_LOSSES)):
        allowed = overshoot <= max(most - 1, 0)
        allowed &= loss <= max(most, loss[allowed].min())
        best = utility.points[np.argmax(np.where(allowed, gain, -np.inf))]
        if np.abs(points - best).max(axis=1).min() >= LEAST_SPACING:
            points = np.vstack([points, best])
    return points[1:]


def random_arms(dims: int, count: int, rng: np.random.Generator) -> Array:
    """The paper's start: random thresholds from across the bounds."""
    points: Array = qmc.LatinHypercube(dims, rng=rng).random(count)
    return points


def without_nearest(points: Array, pending: Array) -> Array:
    """The points, less the one that is nearest to each pending arm."""
    for arm in pending[: len(points)]:
        points = np.delete(points, np.square(points - arm).sum(axis=1).argmin(), axis=0)
    return points


def _contrasts(count: int, dims: int) -> Array:
    """Cosines over the thresholds. Each three arms share a frequency, with phases 120° apart."""
    trio, place = np.divmod(np.arange(count)[:, None], 3)
    frequency = 1 + trio % (dims // 2)
    turns = place / np.clip(count, 2, 3) + frequency * np.arange(dims) / dims
    contrasts: Array = np.cos(2 * np.pi * turns + 0.5 + trio)
    return contrasts

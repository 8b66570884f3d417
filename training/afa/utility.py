"""The utility of shipping any thresholds under each posterior sample, and the search for the best.

utility = objective lift / the sample's best feasible lift - penalties for passing a limit
"""

from functools import reduce

import numpy as np

from darwo.training.afa.space import Array
from darwo.training.afa.surrogate import SampledLifts, Surrogate

OVERSHOOT_PENALTY = 2.0  # for going past a limit by as much again
MAX_OVERSHOOT_PENALTY = 1.0
BREACH_PENALTY = 0.05  # for going past it at all
FEW_ARMS_PENALTY = 1.0  # added to that, over the number of arms: few arms lean on the prior
LOG_DISCOUNT = 0.6  # a prior from a log is safer to lean on
SURE_GAIN = 0.9  # a change is recommended only with this chance that it raises the objective
NEGLIGIBLE = 0.01  # points of lift, or this share of a CTR tolerance under 1%


class Utility:
    """Keeps a set of candidate `points`, the control first, with their sampled `lifts`."""

    def __init__(self, surrogate: Surrogate, rng: np.random.Generator) -> None:
        self.surrogate, self.objective = surrogate, surrogate.objective
        self.negligible = NEGLIGIBLE * min(surrogate.limits["ctr"], 1)
        arms = len(surrogate.measured["ctr"].lifts)
        few_arms = FEW_ARMS_PENALTY * (LOG_DISCOUNT if surrogate.log else 1)
        self._breach_penalty = np.float32(BREACH_PENALTY + few_arms / arms)
        self._evaluate(_candidates(surrogate.origin, rng))
        for distance in (0.15, 0.06) if len(surrogate.origin) > 1 else ():
            leaders = np.argsort(-self.expected)[:10].repeat(6)
            promising = self.points[np.concatenate([rng.choice(self.maximisers, 60), leaders])]
            self._evaluate(np.vstack([self.points, _near(promising, distance, rng)]))

    def overshoot(self, lifts: SampledLifts) -> Array:
        """The worst loss beyond a limit, as a share of that limit. 0 within all of them."""
        units, limits = self.surrogate.loss_units, self.surrogate.limits
        return reduce(np.maximum, [(-x - lifts[m]) / units[m] for m, x in limits.items()]).clip(0)

    def of(self, lifts: SampledLifts) -> Array:
        """The utility under each sample: at most 1, and 0 for the control."""
        overshoot = self.overshoot(lifts)
        utility: Array = np.minimum(lifts[self.objective] / self._best_lifts, 1)
        utility -= np.minimum(OVERSHOOT_PENALTY * overshoot, MAX_OVERSHOOT_PENALTY)
        return utility - self._breach_penalty * (overshoot > 0)

    def is_flat(self) -> bool:
        """Whether no arm moved the objective, and the results leave no room for a real gain."""
        data = self.surrogate.measured[self.objective]
        unmoved = np.abs(data.lifts) <= np.maximum(2.5 * data.errors, self.negligible)
        return self.attainable < (25 if unmoved.all() else 1) * self.negligible

    def shortlist(self, min_chance: float, rng: np.random.Generator) -> Array:
        """Any points that beat the control and are safe enough to ship, best first."""
        points = self._ranked(self.points, min_chance)
        for distance in (0.08, 0.05, 0.03, 0.015) if len(points) else ():
            nearby = _near(points[:4].repeat(16, axis=0), distance, rng)
            points = self._ranked(np.vstack([points[:4], nearby]), min_chance)
        return points

    def _ranked(self, points: Array, min_chance: float) -> Array:
        lifts = self.surrogate.lifts(points)
        expected = self.of(lifts).mean(axis=0)
        safe = np.mean(self.overshoot(lifts) == 0, axis=0) >= min_chance
        gains = np.mean(lifts[self.objective] > 0, axis=0) >= SURE_GAIN
        order = np.argsort(-expected)
        ranked: Array = points[order[(safe & gains & (expected > 0))[order]]]
        return ranked

    def _evaluate(self, points: Array) -> None:
        """Finds each sample's constrained maximum among the points, and their expected utility."""
        self.points, self.lifts = points, self.surrogate.lifts(points)
        feasible = self.lifts[self.objective] * (self.overshoot(self.lifts) == 0)
        self.maximisers, best = feasible.argmax(axis=1), feasible.max(axis=1, keepdims=True)
        least = 0.05 * self.surrogate.measured[self.objective].size
        self.attainable = max(float(best.mean()), least)
        """The posterior mean of the best feasible lift."""
        # The floor keeps a sample with nothing to gain from outweighing all the others.
        self._best_lifts = np.maximum(best, max(0.3 * self.attainable, self.negligible))
        self.expected = self.of(self.lifts).mean(axis=0)


def _candidates(origin: Array, rng: np.random.Generator) -> Array:
    """The control, then points across the cube, with extra ones on its faces and by the control."""
    if len(origin) == 1:
        cube = np.linspace(0, 1, 161)[:, None]
    else:
        cube = rng.uniform(-0.1, 1.1, (200, len(origin))).clip(0, 1)
    close = origin + (cube[::4] - origin) * rng.random((len(cube[::4]), 1)) ** 3
    return np.vstack([origin, cube, close])


def _near(points: Array, distance: float, rng: np.random.Generator) -> Array:
    return rng.normal(points, distance).clip(0, 1)

"""What any thresholds are worth in each of the surrogate's worlds, and which are best to ship."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from darwo.training.afa.space import Array
from darwo.training.afa.surrogate import Lifts, Surrogate

# Costs are shares of the most scale that can be had within the limits.
OVERSHOOT_COST = 2.0  # for going past a limit by as much again
MAX_OVERSHOOT_COST = 1.0
BREACH_COST = 0.05  # for going past it at all
THIN_EVIDENCE_COST = 1.0  # added to that, over the number of arms: few arms lean on the prior
SURE_GAIN = 0.9  # a change is recommended only with this chance that it raises scale


class Outlook:
    def __init__(
        self,
        surrogate: Surrogate,
        origin: Array,
        limits: Mapping[str, float],
        rng: np.random.Generator,
    ) -> None:
        self.surrogate, self.limits = surrogate, limits
        arms = len(surrogate.measured["ctr"].lifts)
        self._breach_cost = np.float32(BREACH_COST + THIN_EVIDENCE_COST / arms)
        self._survey(_spread_over(origin, rng))
        for distance in (0.15, 0.06) if len(origin) > 1 else ():
            leaders = np.argsort(-self.expected_worth)[:10].repeat(6)
            promising = self.points[np.concatenate([rng.choice(self.winners, 60), leaders])]
            self._survey(np.vstack([self.points, _near(promising, distance, rng)]))

    def overshoot(self, lifts: Lifts) -> Array:
        """The worst loss beyond a limit, as a share of that limit. 0 within all of them."""
        yardsticks = self.surrogate.yardsticks
        beyond = [(-limit - lifts[m]) / yardsticks[m] for m, limit in self.limits.items()]
        return reduce(np.maximum, beyond).clip(0)

    def worth(self, lifts: Lifts) -> Array:
        """The share of each world's attainable scale, less costs. The control is worth 0."""
        overshoot = self.overshoot(lifts)
        worth: Array = np.minimum(lifts["scale"] / self._attainable_by_world, 1)
        worth -= np.minimum(OVERSHOOT_COST * overshoot, MAX_OVERSHOOT_COST)
        return worth - self._breach_cost * (overshoot > 0)

    def shortlist(self, min_chance: float, rng: np.random.Generator) -> Array:
        """Any points that beat the control and are safe enough to ship, best first."""
        points = self._ranked(self.points, min_chance)
        for distance in (0.08, 0.05, 0.03, 0.015) if len(points) else ():
            nearby = _near(points[:4].repeat(16, axis=0), distance, rng)
            points = self._ranked(np.vstack([points[:4], nearby]), min_chance)
        return points

    def _ranked(self, points: Array, min_chance: float) -> Array:
        lifts = self.surrogate.lifts(points)
        worth = self.worth(lifts).mean(axis=0)
        safe = np.mean(self.overshoot(lifts) == 0, axis=0) >= min_chance
        gains = np.mean(lifts["scale"] > 0, axis=0) >= SURE_GAIN
        order = np.argsort(-worth)
        ranked: Array = points[order[(safe & gains & (worth > 0))[order]]]
        return ranked

    def _survey(self, points: Array) -> None:
        """Finds each world's best among the points, which is what worth is measured against."""
        self.points, self.lifts = points, self.surrogate.lifts(points)
        allowed = self.lifts["scale"] * (self.overshoot(self.lifts) == 0)
        self.winners, best = allowed.argmax(axis=1), allowed.max(axis=1, keepdims=True)
        self.attainable = max(float(best.mean()), 0.05 * self.surrogate.measured["scale"].size)
        # The floor keeps a world with nothing to gain from outweighing all the others.
        self._attainable_by_world = np.maximum(best, 0.3 * self.attainable)
        self.expected_worth = self.worth(self.lifts).mean(axis=0)


def _spread_over(origin: Array, rng: np.random.Generator) -> Array:
    """The control, then points across the cube, with extra ones on its faces and by the control."""
    if len(origin) == 1:
        cube = np.linspace(0, 1, 161)[:, None]
    else:
        cube = rng.uniform(-0.1, 1.1, (200, len(origin))).clip(0, 1)
    close = origin + (cube[::4] - origin) * rng.random((len(cube[::4]), 1)) ** 3
    return np.vstack([origin, cube, close])


def _near(points: Array, distance: float, rng: np.random.Generator) -> Array:
    return rng.normal(points, distance).clip(0, 1)

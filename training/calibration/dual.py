"""The Lagrange multipliers that meet a goal, for any number of guards and all groups at once.

The dual is convex, and the guards' slack is its subgradient, so the ellipsoid method finds its
minimum. It works on the multipliers as shares of `1 + their sum`, which lie in a simplex.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from darwo.ranking.model import Floats, Mask
from darwo.training.calibration.target import Target

_LEAST_OBJECTIVE_SHARE = 1e-3
_MOST_CUTS_AT_FACES = 10
_STEPS = 17
"""Times the square of the number of guards: enough for four digits."""


@dataclass
class Solution:
    """For each group, the best multipliers tried so far."""

    target: Target
    multipliers: Floats
    totals: Floats
    merit: Floats
    bound: Floats
    """No choice of slates that meets the goal gains more, if each trial took the most valuable."""
    tightest: Floats
    """The multipliers that gave the bound."""

    @classmethod
    def untried(cls, target: Target) -> "Solution":
        groups, endless = len(target.today), np.full(len(target.today), np.inf)
        multipliers = np.zeros((groups, len(target.goal.guards)))
        return cls(
            target, multipliers, np.zeros(target.today.shape), -endless, endless, multipliers.copy()
        )

    @property
    def meets_goal(self) -> Mask:
        return np.asarray(self.target.slack(self.totals).min(axis=1) >= 0)

    def consider(self, multipliers: Floats, totals: Floats, cushion: Floats) -> None:
        """Trials that meet the goal come first, by their gain less what they owe the cushion."""
        gain, slack = self.target.gain(totals), self.target.slack(totals)
        owed = 2 * (multipliers * (cushion - slack).clip(0)).sum(axis=1)
        merit = np.where(slack.min(axis=1) >= 0, np.arctan(gain - owed), -10 + slack.min(axis=1))
        better = merit > self.merit
        self.multipliers[better], self.totals[better] = multipliers[better], totals[better]
        self.merit = np.maximum(self.merit, merit)
        bound = gain + (multipliers * slack).sum(axis=1)
        self.tightest[bound < self.bound] = multipliers[bound < self.bound]
        self.bound = np.minimum(self.bound, bound)


def solve_dual(
    target: Target, totals_at: Callable[[Floats], Floats], gain: Floats | None = None
) -> Solution:
    """`totals_at` takes each group's prices. Given the `gain` to expect, it aims for a cushion."""
    solution = Solution.untried(target)
    groups, guards = solution.multipliers.shape
    centre, axes = (
        np.full((groups, guards), 1 / (guards + 1)),
        np.tile(np.eye(guards), (groups, 1, 1)),
    )
    for _ in range(_STEPS * guards**2):
        for _ in range(_MOST_CUTS_AT_FACES):
            if not (outside := _outward(centre)).any():
                break
            _cut(centre, axes, outside)
        objective = (1 - centre.sum(axis=1, keepdims=True)).clip(_LEAST_OBJECTIVE_SHARE)
        multipliers = centre.clip(0) / objective
        totals = totals_at(target.prices(multipliers))
        cushion = 0 * multipliers if gain is None else target.cushion(multipliers, gain)
        solution.consider(multipliers, totals, cushion)
        spare = target.slack(totals) - cushion
        _cut(centre, axes, spare + (spare * multipliers).sum(axis=1, keepdims=True))
    return solution


def _outward(centre: Floats) -> Floats:
    """The normal of a face of the simplex that a centre lies beyond. Zeros for those inside."""
    is_past = centre.sum(axis=1, keepdims=True) > 1 - _LEAST_OBJECTIVE_SHARE
    lowest = np.eye(centre.shape[1])[centre.argmin(axis=1)]
    return np.asarray(np.where(centre.min(axis=1, keepdims=True) < 0, -lowest, 1.0 * is_past))


def _cut(centre: Floats, axes: Floats, gradient: Floats) -> None:
    """Shrink each ellipsoid `centre + axes @ unit ball` to its half against the gradient."""
    size, along = centre.shape[1], np.einsum("gij,gi->gj", axes, gradient)
    length = np.linalg.norm(along, axis=1, keepdims=True)
    along = np.divide(along, length, out=np.zeros_like(along), where=length > 0)
    step = np.einsum("gij,gj->gi", axes, along)
    centre -= step / (size + 1)
    stretch = size / np.sqrt(size**2 - 1)
    axes *= np.where(length > 0, stretch, 1)[:, :, None]
    axes += (size / (size + 1) - stretch) * step[:, :, None] * along[:, None, :]

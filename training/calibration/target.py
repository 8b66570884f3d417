"""The goal, as totals to reach in each group of impressions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from darwo.ranking.measures import MEASURE_COUNT, Goal
from darwo.ranking.model import Floats

_CUSHION_COST = 0.005
"""The share of the gain that each guard's cushion may cost."""
_GRAIN = 0.3
"""Roughly how many impressions' worth a total moves by when one of them changes its slate."""


@dataclass(frozen=True)
class Target:
    """Arrays have a row for each group. Totals have a column for each measure, and slack and
    multipliers one for each guard. Gain, slack and multipliers are in shares of today's totals."""

    goal: Goal
    today: Floats
    sizes: Floats
    """The number of impressions."""

    def gain(self, totals: Floats) -> Floats:
        return self._change(totals)[..., self.goal.objective.column]

    def slack(self, totals: Floats) -> Floats:
        """By how much each guarded measure exceeds its goal."""
        # The last term keeps today's ranking itself from missing the goal by rounding.
        return np.asarray(self._change(totals)[..., self._guarded] + self._allowed + 1e-12)

    def cushion(self, multipliers: Floats, gain: Floats) -> Floats:
        """How far past the goal to aim, since markets drift.

        Where a multiplier is low, small drifts move its total far, and a cushion costs little.
        """
        affordable = _CUSHION_COST * gain.clip(0)
        wanted = (
            affordable[:, None] / np.maximum(multipliers, 1e-100)
            + _GRAIN / self.sizes.clip(1)[:, None]
        )
        return np.asarray(np.minimum(wanted, self._largest_cushion))

    def prices(self, multipliers: Floats) -> Floats:
        """The price of each measure, by which `earnings @ prices` is the Lagrangian."""
        prices = np.zeros((len(multipliers), MEASURE_COUNT))
        prices[:, self._guarded] = multipliers
        prices[:, self.goal.objective.column] += 1
        return prices / self._scale

    def _change(self, totals: Floats) -> Floats:
        return (totals - self.today) / self._scale

    @cached_property
    def _scale(self) -> Floats:
        return np.where(self.today > 0, self.today, 1.0)

    @cached_property
    def _guarded(self) -> list[int]:
        return [guard.measure.column for guard in self.goal.guards]

    @cached_property
    def _allowed(self) -> Floats:
        return np.array([guard.max_loss / 100 for guard in self.goal.guards])

    @cached_property
    def _largest_cushion(self) -> Floats:
        return np.array([guard.measure.largest_cushion for guard in self.goal.guards])

"""A table of the slates that each impression could show, for trying prices without ranking."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darwo.ranking.impressions import offsets_of
from darwo.ranking.jit import kernel
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import Floats, Ints


@dataclass(frozen=True)
class Choices:
    """Impression `i` owns rows `offsets[i]` up to `offsets[i + 1]`."""

    offsets: Ints
    group: Ints
    """For each impression."""
    earnings: Floats
    """Times the impression's sample weight."""
    predicted: Floats | None = None
    """What a policy that cannot see the earnings chooses by."""

    @classmethod
    def of(cls, impression: Ints, group: Ints, earnings: Floats) -> Self:
        """From rows in order of impression."""
        offsets = offsets_of(np.bincount(impression, minlength=len(group)))
        return cls(offsets, group, np.ascontiguousarray(earnings))

    def with_slates(self, earnings: Floats) -> Self:
        """With one more slate for each impression."""
        offsets = self.offsets + np.arange(len(self.offsets))
        return type(self)(
            offsets, self.group, np.insert(self.earnings, self.offsets[1:], earnings, 0)
        )

    def totals(self, prices: Floats) -> Floats:
        """Each group's earnings, when each impression takes its most valuable slate."""
        predicted = self.earnings if self.predicted is None else self.predicted
        return _totals(self.offsets, self.group, predicted, self.earnings, prices)


@kernel
def _totals(
    offsets: Ints, group: Ints, predicted: Floats, earned: Floats, prices: Floats
) -> Floats:
    totals = np.zeros(prices.shape)
    for i in range(len(group)):
        best, chosen, own = -np.inf, -1, group[i]
        for row in range(offsets[i], offsets[i + 1]):
            worth = 0.0
            for measure in range(MEASURE_COUNT):
                worth += prices[own, measure] * predicted[row, measure]
            chosen = row if worth > best else chosen
            best = max(best, worth)
        for measure in range(MEASURE_COUNT if chosen >= 0 else 0):
            totals[own, measure] += earned[chosen, measure]
    return totals

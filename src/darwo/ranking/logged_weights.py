"""The weights that would give the slates that a log shows."""

import numpy as np

from darwo.ranking.batch import START, Batch, impression_at
from darwo.ranking.jit import kernel
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import score

_ROUNDING = 1e-9


@kernel
def weight_ranges(batch: Batch, slates: Ints) -> Floats:
    """For each slot of each slate, the least and the greatest weight at which its ad scores no
    less than every ad below it. Scores are lines in the weight, so each rival sets one bound.

    An empty slot takes any weight. A range that no weight lies in has its ends reversed.
    """
    ranges = np.empty((len(slates), slates.shape[1], 2))
    for i in range(len(slates)):
        table, _ = impression_at(batch, i)
        below = np.ones(len(table), np.bool_)
        for slot in range(slates.shape[1]):
            low, high, ad = -np.inf, np.inf, slates[i, slot] - int(batch.asked[i, START])
            for rival in range(len(table) if slates[i, slot] >= 0 else 0):
                below[ad] = False
                if below[rival]:
                    lead = score(table, ad, 0.0, 0.0) * (1 + _ROUNDING) - score(
                        table, rival, 0.0, 0.0
                    )
                    slope = score(table, ad, 1.0, 0.0) * (1 + _ROUNDING) - lead
                    slope -= score(table, rival, 1.0, 0.0)
                    if slope > 0:
                        low = max(low, -lead / slope)
                    elif slope < 0:
                        high = min(high, -lead / slope)
                    elif lead < 0:
                        low = np.inf
            ranges[i, slot, 0], ranges[i, slot, 1] = low, high
    return ranges

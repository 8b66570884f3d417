"""Which impressions are in the ledger already, so that windows may overlap and files come late."""

from typing import Self

import numpy as np
from msgspec import Struct

from darwo.evaluation.shown_ads import DAY
from darwo.ranking.model import Floats, Ints
from darwo.tables.kernels import Hashes, among
from darwo.training.steering.traffic import lottery

MEMORY = 7 * DAY
_MOST_KEYS = 32_768


class Counted(Struct, frozen=True):
    """The time of the last counted impression, and a bottom-k sketch of the week before it.

    The sketch holds each counted impression whose lottery number is under `threshold`. So those
    under it that it lacks are a uniform sample of the impressions that came late.
    """

    through: int
    remembered_from: int
    """Any impression up to this time is taken to be counted."""
    threshold: float = 1.0
    keys: bytes = b""
    times: bytes = b""

    def chance_uncounted(self, keys: Hashes, times: Ints) -> Floats:
        """For an impression that is known to be uncounted, the chance of knowing that. Else 0."""
        is_late = (times > self.remembered_from) & (lottery(keys) < self.threshold)
        is_late &= ~among(keys, np.frombuffer(self.keys, np.uint64))
        return np.where(times > self.through, 1.0, is_late * self.threshold)

    def including(self, keys: Hashes, times: Ints) -> Self:
        through = int(times.max(initial=self.through))
        start, is_new = max(self.remembered_from, through - MEMORY), lottery(keys) < self.threshold
        keys = np.concatenate([np.frombuffer(self.keys, np.uint64), keys[is_new]])
        times = np.concatenate([np.frombuffer(self.times, np.int64), times[is_new]])
        keys, first = np.unique(keys[times > start], return_index=True)
        threshold = lottery(keys)[_MOST_KEYS] if len(keys) > _MOST_KEYS else self.threshold
        keys, times = keys[:_MOST_KEYS], times[times > start][first[:_MOST_KEYS]]
        return type(self)(through, start, float(threshold), keys.tobytes(), times.tobytes())

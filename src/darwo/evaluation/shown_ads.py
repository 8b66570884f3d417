"""The ads that were shown, with what the correction to ptr knows of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from darwo.ranking.batch import Batch, batch_of, rows_at, segment_at
from darwo.ranking.correction import BASIS_SIZE, fill_basis, logs_of, mean_logs
from darwo.ranking.impressions import Impressions
from darwo.ranking.jit import kernel
from darwo.ranking.model import Floats, Ints, Mask, Model, SegmentKey

Singles = NDArray[np.float32]
DAY = 86_400_000_000


@dataclass(frozen=True)
class ShownAds:
    """One entry of each array for each ad. Single precision, as a large log has millions."""

    keys: list[SegmentKey]
    segment: NDArray[np.int32]
    """An index into `keys`."""
    slot: NDArray[np.int8]
    day: NDArray[np.int32]
    logs: Singles
    """Of ad rate, price and ptr; then their means over the impression's candidates."""
    ptr: Singles
    weight: Singles
    purchased: Singles
    """NaN where it is not known."""

    @classmethod
    def of(cls, model: Model, impressions: Impressions, slates: Ints) -> Self:
        """In order of impression, then slot. The model gives the currency rates."""
        owner, slot = np.nonzero(slates >= 0)
        rows, (segment, keys) = slates[owner, slot], impressions.segments
        times = (
            np.zeros(len(impressions)) if impressions.timestamp is None else impressions.timestamp
        )
        bought = (
            np.full(len(rows), np.nan)
            if impressions.purchased is None
            else impressions.purchased[rows]
        )
        return cls(
            keys,
            segment[owner].astype(np.int32),
            slot.astype(np.int8),
            (times[owner] // DAY).astype(np.int32),
            _logs(batch_of(model, impressions), np.ascontiguousarray(owner), rows),
            *(
                one.astype(np.float32)
                for one in (impressions.ptr[rows], impressions.weights[owner], bought)
            ),
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        keys = sorted({key for part in parts for key in part.keys})
        place = {key: index for index, key in enumerate(keys)}
        renumbered = [
            replace(
                part, segment=np.array([place[key] for key in part.keys], np.int32)[part.segment]
            )
            for part in parts
        ]
        arrays = zip(*(part._arrays() for part in renumbered), strict=True)
        return cls(keys, *map(np.concatenate, arrays))

    def __len__(self) -> int:
        return len(self.slot)

    def take(self, chosen: Ints | Mask) -> Self:
        return type(self)(self.keys, *(array[chosen] for array in self._arrays()))

    def with_blanks_unsold(self) -> Self:
        """A join of orders leaves 1 or nothing. So on a day with 1s and no 0, a blank is a 0."""
        joined = np.setdiff1d(self.day[self.purchased > 0], self.day[self.purchased == 0])
        is_unsold = np.isnan(self.purchased) & np.isin(self.day, joined)
        return replace(self, purchased=np.where(is_unsold, np.float32(0), self.purchased))

    def features(self) -> Singles:
        """The correction's six features, as columns."""
        return np.hstack([self.logs[:, :3] - self.logs[:, 3:], self.logs[:, :3]])

    def basis(self, knots: Floats) -> Singles:
        return _basis(self.logs, knots)

    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)[1:]]


@kernel
def _logs(batch: Batch, owner: Ints, rows: Ints) -> Singles:
    found, rate, means = np.empty((len(rows), 6), np.float32), 1.0, (0.0, 0.0, 0.0)
    for ad, row in enumerate(rows):
        if ad == 0 or owner[ad] != owner[ad - 1]:
            own, rate = rows_at(batch, owner[ad]), segment_at(batch, owner[ad])[0].exchange_rate
            means = mean_logs(batch.ad_rate[own], batch.price[own], batch.ptr[own], rate)
        logs = logs_of(batch.ad_rate[row], batch.price[row] * rate, batch.ptr[row])
        for i in range(3):
            found[ad, i], found[ad, 3 + i] = logs[i], means[i]
    return found


@kernel
def _basis(logs: Singles, knots: Floats) -> Singles:
    basis = np.empty((len(logs), BASIS_SIZE), np.float32)
    for ad in range(len(logs)):
        own = logs[ad]
        fill_basis((own[0], own[1], own[2]), (own[3], own[4], own[5]), knots, basis[ad])
    return basis

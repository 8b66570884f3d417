"""Many impressions, held as flat columns that kernels can walk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from darwo.ranking.model import ALL_MARKETPLACES, Floats, Ints

_PER_IMPRESSION = ("impression_id", "marketplace", "category", "seed_item_id", "timestamp")


@dataclass(frozen=True)
class Impressions:
    """Impression `i` owns rows `offsets[i]` up to `offsets[i + 1]`, in any order.

    Text columns are Arrow string arrays. Context that a log lacks is the empty string.
    """

    offsets: Ints

    impression_id: pa.Array
    marketplace: pa.Array
    category: pa.Array
    seed_item_id: pa.Array

    item_id: pa.Array
    price: Floats
    ptr: Floats
    ad_rate: Floats

    timestamp: Ints | None = None
    """One for each impression, in microseconds since 1970 UTC."""
    fee_rate: Floats | None = None
    """NaN takes the model's fee rate."""
    quality: Floats | None = None
    """NaN passes every filter."""
    purchased: Floats | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Ints:
        """For each row, the index of its impression."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, chosen: Ints) -> Self:
        """The impressions at these indices, in this order."""
        sizes = self.sizes[chosen]
        offsets = offsets_of(sizes)
        rows = np.repeat(self.offsets[chosen] - offsets[:-1], sizes) + np.arange(offsets[-1])
        context = {n: c.take(chosen) for n, c in self._columns().items() if n in _PER_IMPRESSION}
        return replace(self._with_rows(rows, offsets), **context)

    def keep_rows(self, keep: NDArray[np.bool_]) -> Self:
        """Every impression, with only the marked candidates. Some may be left empty."""
        rows = np.flatnonzero(keep)
        return self._with_rows(rows, np.searchsorted(rows, self.offsets))

    def filtered(self, thresholds: Mapping[str, float]) -> Self:
        """Without the candidates whose quality is under their marketplace's threshold."""
        if not thresholds or self.quality is None:
            return self
        lowest = look_up(self.marketplace, thresholds, thresholds.get(ALL_MARKETPLACES, -np.inf))
        return self.keep_rows(~(self.quality < np.repeat(lowest, self.sizes)))

    def sorted_by_item(self) -> Self:
        """With each impression's rows in order of item id, which is how ties are broken."""
        keys = pa.table({"owner": self.owners, "item": self.item_id})
        order = pc.sort_indices(keys, [("owner", "ascending"), ("item", "ascending")])
        return self._with_rows(order.to_numpy().astype(np.int64), self.offsets)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """At least one part, all with the same columns."""
        columns = [part._columns() for part in parts]
        joined: dict[str, Any] = {
            name: (np.concatenate if isinstance(first, np.ndarray) else pa.concat_arrays)(
                [part[name] for part in columns]
            )
            for name, first in columns[0].items()
        }
        return cls(offsets_of(np.concatenate([part.sizes for part in parts])), **joined)

    def _columns(self) -> dict[str, Any]:
        named = ((field.name, getattr(self, field.name)) for field in fields(self)[1:])
        return {name: column for name, column in named if column is not None}

    def _with_rows(self, rows: Ints, offsets: Ints) -> Self:
        taken = {n: c.take(rows) for n, c in self._columns().items() if n not in _PER_IMPRESSION}
        return replace(self, offsets=offsets, **taken)


def offsets_of(sizes: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def look_up(names: pa.Array, values: Mapping[str, float], default: float) -> Floats:
    """The value for each name."""
    found = pc.index_in(names, pa.array(list(values), names.type)).fill_null(len(values))
    return np.array([*values.values(), default], dtype=np.float64).take(found.to_numpy())

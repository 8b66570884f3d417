"""Many impressions, held as flat columns that kernels can walk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from darwo.ranking.columns import CONTEXT_COLUMNS
from darwo.ranking.model import ALL_MARKETPLACES, Floats, Ints, SegmentKey

_PER_IMPRESSION = {column.name for column in CONTEXT_COLUMNS} | {"sample_weight", "model_version"}


@dataclass(frozen=True)
class Impressions:
    """Impression `i` owns rows `offsets[i]` up to `offsets[i + 1]`, in any order.

    Text columns are Arrow string arrays. Context that a log lacks is the empty string.
    """

    offsets: Ints

    impression_id: pa.Array
    placement: pa.Array
    marketplace: pa.Array
    category: pa.Array
    seed_item_id: pa.Array

    item_id: pa.Array
    price: Floats
    ptr: Floats
    ad_rate: Floats

    timestamp: Ints | None = None
    """One for each impression, in microseconds since 1970 UTC."""
    sample_weight: Floats | None = None
    """How many impressions each one stands for."""
    model_version: pa.Array | None = None
    """The darwo model that served each impression. Empty where the team's own ranker did."""
    fee_rate: Floats | None = None
    """NaN takes the model's fee rate."""
    quality: Floats | None = None
    """NaN passes every filter."""
    position: Floats | None = None
    """The slot that each candidate was shown in, from 1. NaN if it was not shown."""
    purchased: Floats | None = None

    in_item_order: bool = False
    """Whether each impression's rows are known to be in order of item id."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Ints:
        """For each row, the index of its impression."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def numbers(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Price, ptr, ad rate and fee rate as kernels take them: no fee rates is an empty array."""
        fee_rate = np.empty(0) if self.fee_rate is None else self.fee_rate
        return self.price, self.ptr, self.ad_rate, fee_rate

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def segments(self) -> tuple[Ints, list[SegmentKey]]:
        """Each impression's index among the distinct segments, and those."""
        return segments_of(self.placement, self.marketplace)

    def rows_of(self, chosen: Ints) -> Ints:
        sizes = self.sizes[chosen]
        offsets = offsets_of(sizes)
        return np.repeat(self.offsets[chosen] - offsets[:-1], sizes) + np.arange(offsets[-1])

    def take(self, chosen: Ints) -> Self:
        """The impressions at these indices, in this order."""
        rows, offsets = self.rows_of(chosen), offsets_of(self.sizes[chosen])
        context = {n: c.take(chosen) for n, c in self._columns().items() if n in _PER_IMPRESSION}
        return replace(self._with_rows(rows, offsets), **context)

    def thinned(self, most: int) -> Self:
        """At most this many impressions, evenly spaced."""
        return self.take(np.arange(0, len(self), max(1, -(-len(self) // most))))

    def part(self, span: slice) -> Self:
        """A run of impressions, without a copy."""
        start, stop, _ = span.indices(len(self))
        offsets = self.offsets[start : stop + 1]
        rows = slice(offsets[0], offsets[-1])
        cut = {n: c[span if n in _PER_IMPRESSION else rows] for n, c in self._columns().items()}
        return replace(self, offsets=offsets - offsets[0], **cut)

    def keep_rows(self, keep: NDArray[np.bool_]) -> Self:
        """Every impression, with only the marked candidates. Some may be left empty."""
        rows = np.flatnonzero(keep)
        return self._with_rows(rows, np.searchsorted(rows, self.offsets))

    def filtered(self, thresholds: Mapping[str, float]) -> Self:
        """Without the candidates whose quality is under their marketplace's threshold."""
        if not thresholds or self.quality is None:
            return self
        return self.keep_rows(self.passes(thresholds))

    def passes(self, thresholds: Mapping[str, float]) -> NDArray[np.bool_]:
        assert self.quality is not None
        lowest = look_up(self.marketplace, thresholds, thresholds.get(ALL_MARKETPLACES, -np.inf))
        return ~(self.quality < np.repeat(lowest, self.sizes))

    def item_order(self) -> Ints:
        """The rows, with each impression's in order of item id, which is how ties are broken."""
        keys = pa.table({"owner": self.owners, "item": self.item_id})
        order = pc.sort_indices(keys, [("owner", "ascending"), ("item", "ascending")])
        return np.asarray(order, dtype=np.int64)

    def sorted_by_item(self) -> Self:
        return replace(self._with_rows(self.item_order(), self.offsets), in_item_order=True)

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
        offsets = offsets_of(np.concatenate([part.sizes for part in parts]))
        return cls(offsets, **joined, in_item_order=all(part.in_item_order for part in parts))

    def _columns(self) -> dict[str, Any]:
        named = ((field.name, getattr(self, field.name)) for field in fields(self)[1:-1])
        return {name: column for name, column in named if column is not None}

    def _with_rows(self, rows: Ints, offsets: Ints) -> Self:
        taken = {n: c.take(rows) for n, c in self._columns().items() if n not in _PER_IMPRESSION}
        return replace(self, offsets=offsets, **taken)


def segments_of(placement: pa.Array, marketplace: pa.Array) -> tuple[Ints, list[SegmentKey]]:
    (place, places), (market, markets) = codes_of(placement), codes_of(marketplace)
    pairs, index = np.unique(place * len(markets) + market, return_inverse=True)
    place, market = np.divmod(pairs, max(len(markets), 1))
    names = places.take(place).to_pylist(), markets.take(market).to_pylist()
    return index, list(zip(*names, strict=True))


def codes_of(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Each value's index among the distinct values, and those in order of first appearance."""
    distinct = pc.unique(column)
    return np.asarray(pc.index_in(column, distinct), dtype=np.int64), distinct


def places(owner: Ints) -> Ints:
    """Each row's place within its group, from 0, for rows that are sorted by group."""
    return np.arange(len(owner)) - offsets_of(np.bincount(owner))[owner]


def offsets_of(sizes: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def look_up(names: pa.Array, values: Mapping[str, float], default: float) -> Floats:
    """The value for each name."""
    if not values:
        return np.full(len(names), default)
    found = pc.index_in(names, pa.array(list(values), names.type)).fill_null(len(values))
    return np.take([*values.values(), default], np.asarray(found, np.int64)).astype(np.float64)

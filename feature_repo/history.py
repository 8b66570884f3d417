"""The arithmetic of histories, which training's snapshots and serving's pushes share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Ints, Placement
from darwo.ranking.profile import PROFILE_SIZE, profiles

SECOND = 1_000_000
DAY = 86_400 * SECOND


def now() -> int:
    """Like every time here, in microseconds since 1970 UTC."""
    return time.time_ns() // 1000


class Keys(NamedTuple):
    """The distinct keys of a view among some impressions."""

    columns: list[pa.Array]
    of: Ints
    """For each impression, the index of its key, or -1 for none."""

    @property
    def size(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True)
class Observed:
    """A profile for each of some impressions, with when and where it was shown."""

    timestamp: Ints
    marketplace: pa.Array
    category: pa.Array
    seed_item_id: pa.Array
    profile: Floats

    @classmethod
    def of(cls, impressions: Impressions, placement: Placement) -> Self:
        """Takes filtered impressions with timestamps, and leaves out those left empty."""
        assert impressions.timestamp is not None
        context = (impressions.marketplace, impressions.category, impressions.seed_item_id)
        kept = np.flatnonzero(impressions.sizes)
        marketplace, category, seed = (column.take(kept) for column in context)
        profile = profiles(impressions, placement)[kept]
        return cls(impressions.timestamp[kept], marketplace, category, seed, profile)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.timestamp for part in parts]),
            pa.concat_arrays([part.marketplace for part in parts]),
            pa.concat_arrays([part.category for part in parts]),
            pa.concat_arrays([part.seed_item_id for part in parts]),
            np.concatenate([part.profile for part in parts]),
        )


def keys_of(shown: Observed | Impressions) -> tuple[Keys, Keys]:
    """By seed item and by category. An impression with no category still has its marketplace."""
    seed = shown.seed_item_id
    seeds = pc.if_else(pc.equal(seed, ""), None, seed).dictionary_encode()
    markets, categories = shown.marketplace.dictionary_encode(), shown.category.dictionary_encode()
    width = max(1, len(categories.dictionary))
    pairs, of = np.unique(_codes(markets) * width + _codes(categories), return_inverse=True)
    columns = [markets.dictionary.take(pairs // width), categories.dictionary.take(pairs % width)]
    return Keys([seeds.dictionary], _codes(seeds)), Keys(columns, of)


def _codes(encoded: pa.DictionaryArray) -> Ints:
    return np.asarray(encoded.indices.fill_null(-1), np.int64)


@dataclass(frozen=True)
class Histories:
    """For each key, the mean profile and the count, both decayed to its latest impression."""

    mean: Floats
    count: Floats
    latest: Ints

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(np.zeros((size, PROFILE_SIZE)), np.zeros(size), np.zeros(size, np.int64))

    def fold(self, key: Ints, timestamp: Ints, profile: Floats, half_life_days: float) -> Ints:
        """Add impressions, in any order and however late. Returns the keys that changed."""
        changed, owner = np.unique(key, return_inverse=True)
        count = self.count[changed]
        latest = np.where(count > 0, self.latest[changed], np.iinfo(np.int64).min)
        np.maximum.at(latest, owner, timestamp)

        half_life = half_life_days * DAY
        kept = count * np.exp2(np.minimum(self.latest[changed] - latest, 0) / half_life)
        weight = np.exp2((timestamp - latest[owner]) / half_life)
        added = sparse.csr_array((weight, (owner, np.arange(len(key)))), (len(changed), len(key)))
        count = kept + added.sum(axis=1)
        self.mean[changed] = (kept[:, None] * self.mean[changed] + added @ profile) / count[:, None]
        self.count[changed], self.latest[changed] = count, latest
        return changed

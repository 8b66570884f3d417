"""The held-out impressions kept with a version, on which it is compared with the champion.

Whoever can read the run can read them, so every id is replaced by its rank. That keeps all that a
judgement needs of ids: which are equal, and the order of items, which breaks ties.
"""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from darwo.ranking.columns import CANDIDATE_COLUMNS, LABELS
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.model import Ints
from darwo.registry.stored import BrokenModelError

FILE_NAME = "holdout.parquet"
MAX_CANDIDATES = 1_000_000
"""About 20 MB. Comparisons are paired, so this many tell versions apart."""

_PER_CANDIDATE = {column.name for column in CANDIDATE_COLUMNS} | {"position"}


def write_holdout(path: Path, holdout: Impressions) -> None:
    """One row for each impression, of an even sample if there are too many."""
    stride = max(1, -(-int(holdout.offsets[-1]) // MAX_CANDIDATES))
    kept = _without_ids(holdout.take(np.arange(0, len(holdout), stride)))
    columns = {}
    for name in (field.name for field in fields(kept) if field.name != "offsets"):
        if isinstance(values := getattr(kept, name), np.ndarray | pa.Array):
            nested = name in _PER_CANDIDATE
            columns[name] = (
                pa.LargeListArray.from_arrays(kept.offsets, values) if nested else values
            )
    pq.write_table(pa.table(columns), path, compression="zstd")


def read_holdout(path: Path) -> Impressions:
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except (pa.ArrowInvalid, OSError):
        raise BrokenModelError(f"Its {FILE_NAME} is missing or damaged. Train again.") from None
    columns = {label.name: pa.repeat("", len(table)) for label in LABELS}
    for name in table.column_names:
        values = table[name].combine_chunks()
        values = values.flatten() if name in _PER_CANDIDATE else values
        columns[name] = np.array(values) if pa.types.is_primitive(values.type) else values
    return Impressions(offsets_of(pc.list_value_length(table["item_id"]).to_numpy()), **columns)


def _without_ids(impressions: Impressions) -> Impressions:
    places = np.empty(impressions.offsets[-1], np.int64)
    places[impressions.item_order()] = np.arange(len(places))
    places -= np.repeat(impressions.offsets[:-1], impressions.sizes)
    seeds = impressions.seed_item_id
    return replace(
        impressions,
        impression_id=_as_ids(_ranks(impressions.impression_id)),
        seed_item_id=pc.if_else(pc.equal(seeds, ""), "", _as_ids(_ranks(seeds))),
        item_id=_as_ids(places),
    )


def _ranks(ids: pa.Array) -> Ints:
    return np.asarray(pc.rank(ids, tiebreaker="dense"), np.int64)


def _as_ids(ranks: Ints) -> pa.Array:
    """Padded with zeros, so that they sort as text as they do as numbers."""
    return pc.utf8_lpad(pa.array(ranks).cast(pa.string()), len(str(ranks.max(initial=0))), "0")

"""The held-out impressions kept with a version, on which it is compared with the champion."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from darwo.ranking.impressions import Impressions, offsets_of
from darwo.registry.stored import BrokenModelError

FILE_NAME = "holdout.parquet"
MAX_CANDIDATES = 1_000_000
"""About 20 MB. Comparisons are paired, so this many tell versions apart."""

_CONTEXT = ("impression_id", "placement", "marketplace", "category", "seed_item_id")
_NUMBERS = ("price", "ptr", "ad_rate", "fee_rate", "quality")


def write_holdout(path: Path, holdout: Impressions) -> None:
    """One row for each impression, of an even sample if there are too many."""
    stride = max(1, -(-int(holdout.offsets[-1]) // MAX_CANDIDATES))
    kept = holdout.take(np.arange(0, len(holdout), stride))
    columns = {name: getattr(kept, name) for name in _CONTEXT}
    for name in ("item_id", *_NUMBERS):
        if (values := getattr(kept, name)) is not None:
            columns[name] = pa.LargeListArray.from_arrays(kept.offsets, values)
    pq.write_table(pa.table(columns), path, compression="zstd")


def read_holdout(path: Path) -> Impressions:
    try:
        table = pq.read_table(path)
    except (pa.ArrowInvalid, OSError):
        raise BrokenModelError(f"Its {FILE_NAME} is missing or damaged. Train again.") from None
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    items = columns.pop("item_id")
    columns |= {name: np.array(columns[name].flatten()) for name in _NUMBERS if name in columns}
    offsets = offsets_of(items.value_lengths().to_numpy())
    columns.setdefault("placement", pa.repeat("", len(items)))
    return Impressions(offsets, item_id=items.flatten(), **columns)

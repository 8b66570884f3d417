"""Cells as a file has them, before they are read as ids, numbers or times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from darwo.ranking.model import Ints
from darwo.tables.findings import ORIGIN, Fault, Mask

Cells: TypeAlias = pa.Table
"""Some rows of one file: the wanted columns under darwo's names, and each row's origin."""

DECISION_LOG_KEY = b"darwo.decision_log"
"""The entry in a schema's metadata that marks darwo's own decision log."""

HEADER_ROWS = 50
"""How far down a file the header may be."""


class Chunk(NamedTuple):
    """Neighbouring rows of a log, which any worker can load."""

    file_index: int
    rows: int
    schema: pa.Schema
    load: Callable[[list[str], bool], Cells]
    """Takes the columns' names, and whether context repeats enough to be read as codes."""


@dataclass(frozen=True)
class Selection:
    """Where a file has the wanted columns."""

    positions: dict[str, int]
    constants: dict[str, str | None]
    """Those that its folders' names give."""
    is_decision_log: bool
    unused: list[str]
    faults: list[tuple[Fault, str | None]]
    """Each with its column. One with none lies in the settings."""

    def cells(self, column_at: Callable[[int], Any], origins: Sequence[int] | Ints) -> Cells:
        columns = {name: column_at(position) for name, position in self.positions.items()}
        for name, value in self.constants.items():
            columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(origins))
        metadata = {DECISION_LOG_KEY: b""} if self.is_decision_log else None
        return pa.table(columns | {ORIGIN: pa.array(origins, pa.int64())}, metadata=metadata)


def is_decision_log(cells: Cells | Chunk) -> bool:
    return DECISION_LOG_KEY in (cells.schema.metadata or {})


def array_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column: of their own type if they share one, else as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (ValueError, NotImplementedError, OverflowError, TypeError):
        given = [value for value in values if pd.isna(value) is not True]
    if all(isinstance(value, list | np.ndarray) for value in given):
        lists = [value if isinstance(value, list | np.ndarray) else () for value in values]
        offsets = np.cumsum([0, *map(len, lists)])
        return pa.LargeListArray.from_arrays(offsets, array_of(list(chain.from_iterable(lists))))
    if all(isinstance(value, dict) for value in given):
        records = [value if isinstance(value, dict) else {} for value in values]
        keys = dict.fromkeys(chain.from_iterable(records))
        fields = [array_of([record.get(key) for record in records]) for key in keys]
        return pa.StructArray.from_arrays(fields, list(map(str, keys)))
    return pa.array(map(_spelt, values), pa.string(), size=len(values))


def _spelt(value: Any) -> str | None:
    if pd.isna(value) is True:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def whole(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, with every kind of text as Arrow's ordinary string."""
    cells = whole(column)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.type in (pa.large_string(), pa.string_view(), pa.null()):
        return cells.cast(pa.string())
    return cells


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | {name: values})


def marked(flags: pa.Array | pa.ChunkedArray) -> Mask:
    """Arrow's booleans for NumPy, with null as false."""
    return np.array(flags.fill_null(False) if flags.null_count else flags, dtype=np.bool_)

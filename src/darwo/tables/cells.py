"""Cells as a file has them, before they are read as ids, numbers or times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from darwo.ranking.model import Ints
from darwo.tables.findings import ORIGIN, Mask

Cells: TypeAlias = pa.Table
"""Some rows of one file: the wanted columns under darwo's names, and each row's origin."""

HEADER_ROWS = 50
"""How far down a file the header may be."""


@dataclass(frozen=True)
class Selection:
    """Where a file has the wanted columns."""

    positions: dict[str, int]
    constants: dict[str, str | None]
    """Those that its folders' names give."""

    def cells(self, column_at: Callable[[int], Any], origins: Sequence[int] | Ints) -> Cells:
        columns = {name: column_at(position) for name, position in self.positions.items()}
        for name, value in self.constants.items():
            columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(origins))
        return pa.table(columns | {ORIGIN: pa.array(origins, pa.int64())})


def array_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column: of their own type if they share one, else as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(_spelt, values), pa.string(), size=len(values))


def _spelt(value: Any) -> str | None:
    if pd.isna(value) is True:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value)


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def marked(flags: pa.Array | pa.ChunkedArray) -> Mask:
    """Arrow's booleans for NumPy, with null as false."""
    return np.array(flags.fill_null(False) if flags.null_count else flags, dtype=np.bool_)

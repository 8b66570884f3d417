"""Parquet, from start to end or a few row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from darwo.ranking.columns import CONTEXT_COLUMNS, TIMESTAMP
from darwo.ranking.model import Floats, Ints
from darwo.tables.cells import DECISION_LOG_KEY as DECISION_LOG_KEY
from darwo.tables.cells import Cells, Chunk, Selection
from darwo.tables.columns import Wanted
from darwo.tables.findings import Fault, Findings
from darwo.tables.nested import cells_of
from darwo.tables.sources import File
from darwo.tables.times import valid_times

DECISION_LOG_VERSION = 2
_NEWER = Fault("is a decision log from a newer darwo", "Upgrade darwo to read it.")
_BATCH_VALUES = 1 << 18


class _Footer:
    """Where a file has the wanted columns and rows."""

    def __init__(
        self, file: File, metadata: pq.FileMetaData, wanted: Wanted, findings: Findings
    ) -> None:
        self.metadata, self.schema = metadata, metadata.schema.to_arrow_schema()
        self.names = self.schema.names
        self.groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        self.sizes = np.array([group.num_rows for group in self.groups], np.int64)
        self.origins = file.origin + 1 + np.cumsum(self.sizes) - self.sizes
        """Of each row group's first row."""
        version = int((metadata.metadata or {}).get(DECISION_LOG_KEY, 0))
        if version > DECISION_LOG_VERSION:
            findings.add_file(_NEWER, file.index)
        self.is_nested = not version and wanted.lacks_required(
            [field.name for field in self.schema if not pa.types.is_nested(field.type)]
        )
        findings = Findings() if self.is_nested else findings
        self.selection = wanted.select(file, self.names, findings, version > 0)

    def groups_since(self, earliest: float) -> Ints:
        is_old = self.latest_times() < earliest if earliest > 0 else np.False_
        return np.flatnonzero((self.sizes > 0) & ~is_old)

    def latest_times(self) -> Floats:
        """Each row group's latest time by its statistics, or NaN. Text does not sort by time."""
        at = self.selection.positions.get(TIMESTAMP.name)
        if at is not None and pa.types.is_primitive(kind := self.schema.field(at).type):
            leaves = enumerate(self.metadata.schema)
            leaf = next(index for index, column in leaves if column.path == self.names[at])
            stats = [group.column(leaf).statistics for group in self.groups]
            with suppress(OverflowError, ValueError, NotImplementedError):
                most = [one.max if one and one.has_min_max else None for one in stats]
                return valid_times(pa.array(most, kind), None)
        return np.full(len(self.groups), np.nan)


def is_parquet(file: File) -> bool:
    magic = file.magic()
    return magic == b"PAR1" or (not magic and file.location.path.endswith(".parquet"))


def read_parquet(file: File, wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    with _opened(file, pre_buffer=False, buffer_size=1 << 20) as parquet:
        footer = _Footer(file, parquet.metadata, wanted, findings)
        names, selection, is_nested = footer.names, footer.selection, footer.is_nested
        stored = names if is_nested else [names[at] for at in selection.positions.values()]
        for at in footer.groups_since(wanted.earliest):
            group, first = footer.groups[at], footer.origins[at]
            values = size = group.num_rows
            if is_nested:
                values = max(group.column(leaf).num_values for leaf in range(group.num_columns))
            rows = np.clip(_BATCH_VALUES * size // values, 1, size)
            for batch in parquet.iter_batches(rows, [at], stored, use_threads=values > rows):
                origins, column_at = first + np.arange(len(batch)), partial(_column, batch, names)
                first += len(batch)
                if is_nested:
                    yield cells_of(file, names, column_at, origins, wanted, findings)
                else:
                    yield selection.cells(column_at, origins)


def row_groups(file: File, wanted: Wanted, findings: Findings, rows: int) -> list[Chunk] | None:
    """Chunks of about `rows` that are read in place, or None if the file must be read in order."""
    footer = _Footer(file, _metadata(file), wanted, findings)
    if footer.is_nested or footer.sizes.max(initial=0) > 2 * rows:
        return None
    schema = footer.selection.cells(lambda at: pa.nulls(0, footer.schema.field(at).type), []).schema
    recent = footer.groups_since(wanted.earliest)
    stretches = (footer.origins[recent] - file.origin - 1) // rows
    cuts = np.flatnonzero((np.diff(stretches) > 0) | (np.diff(recent) > 1)) + 1
    chunks = []
    for groups in filter(len, np.split(recent, cuts)):
        first, size = footer.origins[groups[0]], int(footer.sizes[groups].sum())
        load = partial(_load, file, footer.selection, groups.tolist(), (first, first + size))
        chunks.append(Chunk(file.index, size, schema, load))
    return chunks


def latest_in_footer(file: File, wanted: Wanted) -> float:
    """The latest time in a file by its statistics, or 0 if they do not tell."""
    with suppress(Exception):  # The fault is reported when the file is read.
        latest = _Footer(file, _metadata(file), wanted, Findings()).latest_times()
        return float(np.nan_to_num(latest.max(initial=0)))
    return 0


def _load(
    file: File,
    selection: Selection,
    groups: list[int],
    origins: tuple[int, int],
    names: list[str],
    coded: bool,
) -> Cells:
    metadata = _metadata(file)
    headings = metadata.schema.to_arrow_schema().names
    positions = {name: at for name, at in selection.positions.items() if name in names}
    context = {headings[positions[c.name]] for c in CONTEXT_COLUMNS if c.name in positions}
    as_codes = [leaf.path for leaf in metadata.schema if coded and leaf.path in context]
    with _opened(file, metadata=metadata, read_dictionary=as_codes) as parquet:
        stored = [headings[at] for at in positions.values()]
        table = parquet.read_row_groups(groups, stored, use_threads=False).combine_chunks()
    column_at = partial(_column, table, headings)
    return replace(selection, positions=positions).cells(column_at, np.arange(*origins))


@lru_cache(maxsize=8)
def _metadata(file: File) -> pq.FileMetaData:
    """Kept, as every chunk of a file needs it and it grows with the file."""
    with _opened(file) as parquet:
        return parquet.metadata


@contextmanager
def _opened(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    with file.location.open() as raw:
        # In nanoseconds, the year 1000 would wrap round to 2169.
        yield pq.ParquetFile(
            raw, page_checksum_verification=True, coerce_int96_timestamp_unit="us", **options
        )


def _column(table: pa.Table | pa.RecordBatch, headings: Sequence[str], at: int) -> Any:
    return table[headings[at]]

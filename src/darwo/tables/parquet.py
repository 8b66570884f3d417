"""Parquet, from start to end or a few row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from darwo.ranking.columns import CONTEXT_COLUMNS, TIMESTAMP
from darwo.ranking.model import Floats, Ints
from darwo.tables.cells import DECISION_LOG_KEY as DECISION_LOG_KEY
from darwo.tables.cells import Cells, Selection
from darwo.tables.columns import Wanted
from darwo.tables.findings import Fault, Findings
from darwo.tables.nested import cells_of
from darwo.tables.sources import File
from darwo.tables.times import NOT_A_TIME, times

DECISION_LOG_VERSION = 2
_NEWER = Fault("is a decision log from a newer darwo", "Upgrade darwo to read it.")
_BATCH_VALUES = 1 << 18


class _Footer(NamedTuple):
    metadata: pq.FileMetaData
    schema: pa.Schema
    starts: Ints
    """The first row of each row group, and then the number of rows."""
    decision_log_version: int

    def may_be_nested(self, wanted: Wanted) -> bool:
        flat = [field.name for field in self.schema if not pa.types.is_nested(field.type)]
        return not self.decision_log_version and wanted.lacks_required(flat)


def is_parquet(file: File) -> bool:
    with file.location.open() as raw:
        start = raw.read(4)
    return bool(start == b"PAR1" or (not start and file.location.path.endswith(".parquet")))


def read_parquet(file: File, wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    footer = _footer(file)
    names, is_nested = footer.schema.names, footer.may_be_nested(wanted)
    selection = _select(file, wanted, Findings() if is_nested else findings)
    stored = names if is_nested else [names[at] for at in selection.positions.values()]
    with file.location.open() as raw:
        parquet = _open(file, raw, pre_buffer=False, buffer_size=1 << 20)
        for group in _recent_groups(file, selection, wanted):
            first = file.origin + footer.starts[group] + 1
            stats = footer.metadata.row_group(group)
            values = max(stats.column(at).num_values for at in range(stats.num_columns))
            rows = max(_BATCH_VALUES * stats.num_rows // values, 1)
            for batch in parquet.iter_batches(rows, [group], stored, use_threads=values > rows):
                origins, column_at = first + np.arange(len(batch)), partial(_column, batch, names)
                first += len(batch)
                if is_nested:
                    yield cells_of(file, names, column_at, origins, wanted, findings)
                else:
                    yield selection.cells(column_at, origins)


@dataclass(frozen=True)
class RowGroups:
    """A chunk of a log that is read where it lies."""

    file: File
    selection: Selection
    groups: list[int]
    rows: int

    @property
    def file_index(self) -> int:
        return self.file.index

    @property
    def columns(self) -> set[str]:
        return {*self.selection.positions, *self.selection.constants}

    @property
    def is_decision_log(self) -> bool:
        return self.selection.is_decision_log

    def load(self, names: Sequence[str], coded: bool) -> Cells:
        """With `coded`, context is left as dictionary codes, which is quicker where it repeats."""
        footer, file = _footer(self.file), self.file
        headings = footer.schema.names
        positions = {name: at for name, at in self.selection.positions.items() if name in names}
        context = {headings[positions[c.name]] for c in CONTEXT_COLUMNS if c.name in positions}
        as_codes = [one.path for one in footer.metadata.schema if coded and one.path in context]
        with file.location.open() as raw:
            stored = [headings[at] for at in positions.values()]
            parquet = _open(file, raw, read_dictionary=as_codes)
            table = parquet.read_row_groups(self.groups, stored, use_threads=False)
        starts = file.origin + 1 + footer.starts
        origins = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in self.groups])
        selection = replace(self.selection, positions=positions)
        return selection.cells(partial(_column, table, headings), origins)


def row_groups(file: File, wanted: Wanted, findings: Findings, rows: int) -> list[RowGroups] | None:
    """The file as chunks of about `rows`, or None if it has to be read from start to end."""
    footer = _footer(file)
    sizes = np.diff(footer.starts)
    if sizes.max(initial=0) > 2 * rows or footer.may_be_nested(wanted):
        return None
    selection = _select(file, wanted, findings)
    recent = _recent_groups(file, selection, wanted)
    chunks = (list(groups) for _, groups in groupby(recent, lambda i: footer.starts[i] // rows))
    return [RowGroups(file, selection, groups, int(sizes[groups].sum())) for groups in chunks]


def latest_in_footer(file: File, wanted: Wanted) -> float:
    """The latest time in a file by its statistics, or 0 if they do not tell."""
    with suppress(Exception):  # The fault is reported when the file is read.
        if is_parquet(file):
            latest = _latest_times(file, _select(file, wanted, Findings()))
            return float(np.nan_to_num(latest.max(initial=0)))
    return 0


@lru_cache(maxsize=8)
def _footer(file: File) -> _Footer:
    """Kept, as every chunk of a file needs it and it grows with the file."""
    with file.location.open() as raw:
        metadata = pq.read_metadata(raw)
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    version = int((metadata.metadata or {}).get(DECISION_LOG_KEY, 0))
    return _Footer(metadata, metadata.schema.to_arrow_schema(), np.cumsum([0, *sizes]), version)


def _open(file: File, raw: Any, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        raw,
        metadata=_footer(file).metadata,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # In nanoseconds, the year 1000 wraps round to 2169.
        **options,
    )


def _select(file: File, wanted: Wanted, findings: Findings) -> Selection:
    footer = _footer(file)
    if footer.decision_log_version > DECISION_LOG_VERSION:
        findings.add_file(_NEWER, file.index)
    marked = footer.decision_log_version > 0
    return wanted.select(footer.schema.names, findings, file.index, file.partition, marked)


def _recent_groups(file: File, selection: Selection, wanted: Wanted) -> list[int]:
    keep = np.diff(_footer(file).starts) > 0
    if wanted.earliest > 0:
        keep &= ~(_latest_times(file, selection) < wanted.earliest)
    return [int(group) for group in np.flatnonzero(keep)]


def _latest_times(file: File, selection: Selection) -> Floats:
    """Each row group's latest time by its statistics, or NaN. Text does not sort by time."""
    metadata, schema, *_ = _footer(file)
    unknown = np.full(metadata.num_row_groups, np.nan)
    if (position := selection.positions.get(TIMESTAMP.name)) is None:
        return unknown
    name, kind = schema.names[position], schema.types[position]
    if not pa.types.is_primitive(kind):
        return unknown
    leaf = [column.path for column in metadata.schema].index(name)
    stats = [metadata.row_group(group).column(leaf).statistics for group in range(len(unknown))]
    try:
        most = pa.array([one.max if one and one.has_min_max else None for one in stats], kind)
        latest, problems = times(most, None)
    except (OverflowError, ValueError, NotImplementedError):
        return unknown
    return np.where(problems[NOT_A_TIME], np.nan, latest)


def _column(table: pa.Table | pa.RecordBatch, headings: Sequence[str], at: int) -> Any:
    return table[headings[at]]

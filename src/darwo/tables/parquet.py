"""Parquet, from start to end or a few row groups at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from darwo.ranking.columns import CONTEXT_COLUMNS
from darwo.tables.cells import Cells, Selection
from darwo.tables.columns import Wanted
from darwo.tables.findings import Fault, Findings
from darwo.tables.sources import File

DECISION_LOG_KEY, DECISION_LOG_VERSION = b"darwo.decision_log", 2


def is_parquet(file: File) -> bool:
    with file.location.open() as raw:
        start = raw.read(4)
    return bool(start == b"PAR1" or (not start and file.location.path.endswith(".parquet")))


def read_parquet(file: File, wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    selection = _select(file, wanted, findings)
    first = 0
    with file.location.open() as raw:
        parquet = _open(file, raw, pre_buffer=False, buffer_size=1 << 20)
        for batch in parquet.iter_batches(1 << 18, columns=_stored(file, selection)):
            yield _cells(file, selection, batch, first)
            first += len(batch)


@dataclass(frozen=True)
class RowGroups:
    """A piece of a log that is read where it lies."""

    file: File
    selection: Selection
    groups: range
    first_row: int

    def load(self, names: Sequence[str]) -> Cells:
        positions = {name: at for name, at in self.selection.positions.items() if name in names}
        selection = replace(self.selection, positions=positions)
        headings = _headings(self.file)
        # Context repeats for every candidate, so it is left as codes instead of being spelt out.
        context = {headings[positions[c.name]] for c in CONTEXT_COLUMNS if c.name in positions}
        coded = [column.path for column in _footer(self.file).schema if column.path in context]
        with self.file.location.open() as raw:
            parquet = _open(self.file, raw, read_dictionary=coded)
            stored = _stored(self.file, selection)
            table = parquet.read_row_groups(self.groups, stored, use_threads=False)
        return _cells(self.file, selection, table, self.first_row)


def row_groups(file: File, wanted: Wanted, findings: Findings, rows: int) -> list[RowGroups] | None:
    """The file as pieces of about `rows`, or None if a row group is too large to be one."""
    footer = _footer(file)
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    if max(sizes, default=0) > 2 * rows:
        return None
    selection = _select(file, wanted, findings)
    starts = np.cumsum([0, *sizes])
    firsts = np.unique(starts[:-1] // rows, return_index=True)[1].tolist()
    return [
        RowGroups(file, selection, range(first, end), int(starts[first]))
        for first, end in pairwise([*firsts, len(sizes)])
    ]


@lru_cache(maxsize=8)
def _footer(file: File) -> pq.FileMetaData:
    """Kept, as every piece of a file needs it and it grows with the file."""
    with file.location.open() as raw:
        return pq.read_metadata(raw)


def _open(file: File, raw: Any, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(raw, metadata=_footer(file), page_checksum_verification=True, **options)


def _headings(file: File) -> list[str]:
    return list(_footer(file).schema.to_arrow_schema().names)


def _select(file: File, wanted: Wanted, findings: Findings) -> Selection:
    if int((_footer(file).metadata or {}).get(DECISION_LOG_KEY, 0)) > DECISION_LOG_VERSION:
        problem = Fault("is a decision log from a newer darwo", "Upgrade darwo to read it.")
        findings.add_file(problem, file.index)
    return wanted.select(_headings(file), findings, file.index, file.partition)


def _stored(file: File, selection: Selection) -> list[str]:
    headings = _headings(file)
    return [headings[position] for position in selection.positions.values()]


def _cells(file: File, selection: Selection, table: pa.Table, first_row: int) -> Cells:
    headings, first = _headings(file), file.origin + first_row + 1
    return selection.cells(lambda at: table[headings[at]], np.arange(first, first + len(table)))

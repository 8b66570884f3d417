"""Checked rows of a log, on their way to becoming whole impressions.

A run is a stretch of neighbouring rows with the same context. A log that is grouped by impression
has one run for each, so its context is converted once an impression.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import CANDIDATE_COLUMNS, CONTEXT_COLUMNS, LOG_COLUMNS
from darwo.ranking.impressions import offsets_of
from darwo.ranking.model import Ints
from darwo.settings.reading import ReadingSettings
from darwo.tables.cells import Cells, is_decision_log, marked, whole, with_column
from darwo.tables.findings import ORIGIN, Findings, Mask
from darwo.tables.positions import counted_from_one
from darwo.tables.values import converted

ANSWERED = "_answered"
"""The column that marks the runs of darwo's own decision log."""
_CANDIDATE_NAMES = [column.name for column in CANDIDATE_COLUMNS]


@dataclass(frozen=True)
class Runs:
    context: pa.Table
    """One row for each run."""
    sizes: Ints
    candidates: pa.Table

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def ids(self) -> pa.Array:
        return whole(self.context["impression_id"])

    def rows_of(self, runs: Ints) -> Ints:
        if len(self) == len(self.candidates):
            return runs
        starts = offsets_of(self.sizes[runs])
        shifts = offsets_of(self.sizes)[runs] - starts[:-1]
        return np.repeat(shifts, self.sizes[runs]) + np.arange(starts[-1])

    def kept(self, keep: Mask) -> "Runs":
        """Without a copy if they are neighbours, as they are when only the edges go."""
        runs = np.flatnonzero(keep)
        if len(runs) and runs[-1] - runs[0] + 1 == len(runs):
            sizes = self.sizes[runs[0] : runs[-1] + 1]
            rows = self.candidates.slice(self.sizes[: runs[0]].sum(), sizes.sum())
            return Runs(self.context.slice(runs[0], len(runs)), sizes, rows)
        rows = self.candidates.take(self.rows_of(runs))
        return Runs(self.context.take(runs), self.sizes[runs], rows)

    def to_rows(self) -> pa.Table:
        """One table, with the context on every row."""
        context = self.context.drop(ORIGIN)
        if len(self) < len(self.candidates):
            context = context.take(np.repeat(np.arange(len(self)), self.sizes))
        names = context.column_names + self.candidates.column_names
        return pa.table(context.columns + self.candidates.columns, names)

    @classmethod
    def from_rows(cls, rows: pa.Table) -> Self:
        names = [name for name in rows.column_names if name in _CANDIDATE_NAMES]
        return cls(rows.drop(names), np.ones(len(rows), np.int64), rows.select([*names, ORIGIN]))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            pa.concat_tables(part.context for part in parts),
            np.concatenate([part.sizes for part in parts]),
            pa.concat_tables(part.candidates for part in parts),
        )


def run_offsets(cells: Cells) -> Ints:
    """Where the runs start, and where the last one ends. Scattered rows are a run each."""
    ends = np.zeros(len(cells) + 1, np.bool_)
    ends[0] = True
    for name in (column.name for column in CONTEXT_COLUMNS if column.name in cells.column_names):
        values = whole(cells[name])
        codes = values.indices if pa.types.is_dictionary(values.type) else values
        try:
            ends[pc.run_end_encode(codes).run_ends.to_numpy()] = True
        except pa.ArrowNotImplementedError:
            ends[:] = True
        if np.count_nonzero(ends) > 0.8 * len(ends):
            return np.arange(len(ends))
    return np.flatnonzero(ends)


def runs_of(
    cells: Cells, optional: Collection[str], reading: ReadingSettings, findings: Findings
) -> Runs | None:
    """With the optional columns that the log as a whole has. None if the cells have no ids."""
    wanted = [c.name for c in LOG_COLUMNS if c.required or c.name in optional]
    for name in set(optional).difference(cells.column_names):
        cells = cells.append_column(name, pa.nulls(len(cells)))
    cells = cells.select([name for name in (*wanted, ORIGIN) if name in cells.column_names])
    offsets = run_offsets(cells)
    sizes = np.diff(offsets)
    context = cells.drop([name for name in _CANDIDATE_NAMES if name in cells.column_names])
    if len(sizes) < len(cells):
        context = context.take(offsets[:-1])
    context = converted(context, CONTEXT_COLUMNS, reading, findings, sizes)
    rows = converted(cells, CANDIDATE_COLUMNS, reading, findings)
    if not {"impression_id", "item_id"} <= set(cells.column_names):
        return None

    answered = is_decision_log(cells)
    context = with_column(context, ANSWERED, np.full(len(sizes), answered))
    if "sample_weight" in optional:
        context = with_column(
            context, "sample_weight", np.nan_to_num(context["sample_weight"].to_numpy(), nan=1.0)
        )
    if "position" in optional:
        first = None if answered else reading.first_position
        rows = with_column(rows, "position", counted_from_one(rows["position"].to_numpy(), first))
    # A required column that a file lacks is a fault, but the other checks go on without it.
    names = [name for name in wanted if name in _CANDIDATE_NAMES] + [ORIGIN]
    candidates = {n: rows[n] if n in rows.column_names else np.zeros(len(rows)) for n in names}
    runs = Runs(context, sizes, pa.table(candidates))
    return runs.kept(marked(pc.not_equal(runs.ids, "")))

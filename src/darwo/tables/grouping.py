"""From rows in any order to whole, checked impressions.

Rows travel as *runs*: a table with one row for each stretch of neighbouring rows that share
their context, whose candidates are a list. A log that is grouped by impression has one run for
each, so its context is read once an impression and its candidates are never copied.
"""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import (
    CANDIDATE_COLUMNS,
    CONTEXT_COLUMNS,
    LABELS,
    LOG_COLUMNS,
    MODEL_VERSION,
    SAMPLE_WEIGHT,
)
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.model import MAX_CANDIDATES, Ints
from darwo.settings.reading import ReadingSettings
from darwo.tables.cells import Cells, marked, whole
from darwo.tables.findings import ORIGIN, Fault, Findings, Mask
from darwo.tables.kernels import repeats
from darwo.tables.positions import checked_positions, counted_from_one
from darwo.tables.values import converted

Runs: TypeAlias = pa.Table

NO_RUNS = pa.table({"impression_id": pa.array([], pa.string())})

_CANDIDATES = "candidates"
_LABELS = tuple(column.name for column in LABELS)
_SEVERAL_TIMES = Fault("differs within an impression, which takes its earliest time")
_COPY = Fault("repeats an earlier row exactly, and is counted once")
_CLASH = Fault(
    "is twice in an impression, with different values",
    "Keep one row for each item, and check that impression ids are not reused.",
)
_TOO_MANY = Fault(
    f"has more than {MAX_CANDIDATES:,} candidates",
    "Check that impression_id names one page view, or keep the best candidates.",
)


def run_offsets(cells: Cells) -> Ints:
    """Where the runs start, and where the last one ends."""
    ends = np.zeros(len(cells) + 1, np.bool_)
    ends[0] = True
    for column in CONTEXT_COLUMNS:
        if column.name in cells.column_names:
            values = whole(cells[column.name])
            codes = values.indices if pa.types.is_dictionary(values.type) else values
            try:
                ends[pc.run_end_encode(codes).run_ends.to_numpy()] = True
            except pa.ArrowNotImplementedError:
                ends[:] = True
    return np.flatnonzero(ends)


def runs_of(
    cells: Cells, optional: Collection[str], reading: ReadingSettings, findings: Findings
) -> Runs:
    """Checked runs. Of the optional columns they have those that the log as a whole has."""
    for column in LOG_COLUMNS:
        if column.name in optional and column.name not in cells.column_names:
            cells = cells.append_column(column.name, pa.nulls(len(cells)))
    offsets = run_offsets(cells)
    names = [c.name for c in CONTEXT_COLUMNS if c.required or c.name in optional]
    heads = cells.select([name for name in [*names, ORIGIN] if name in cells.column_names])
    if len(offsets) <= len(cells):
        heads = heads.take(offsets[:-1])
    heads = converted(heads, CONTEXT_COLUMNS, reading, findings, np.diff(offsets))
    if "sample_weight" in heads.column_names:
        weights = np.nan_to_num(heads["sample_weight"].to_numpy(), nan=1.0)
        heads = _with(heads, "sample_weight", weights)

    rows = converted(cells, CANDIDATE_COLUMNS, reading, findings)
    if "position" in rows.column_names:
        slots = counted_from_one(rows["position"].to_numpy(), reading.first_position)
        rows = _with(rows, "position", slots)
    if not {"impression_id", "item_id"} <= set(cells.column_names):
        return NO_RUNS
    # A required column that a file lacks is a fault, but the other checks go on without it.
    names = [c.name for c in CANDIDATE_COLUMNS if c.required or c.name in optional] + [ORIGIN]
    fields = [whole(rows[n]) if n in rows.column_names else np.zeros(len(rows)) for n in names]
    runs = heads.append_column(
        _CANDIDATES, _lists(offsets, pa.StructArray.from_arrays(fields, names))
    )
    return kept(runs, marked(pc.not_equal(runs["impression_id"], "")))


def kept(runs: Runs, keep: Mask) -> Runs:
    """Without a copy if they are neighbours, as they are when only the edges go."""
    rows = np.flatnonzero(keep)
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return runs.slice(rows[0], len(rows))
    return runs.take(rows)


def within_limit(runs: Runs, findings: Findings) -> Runs:
    """Without impressions that already have far too many rows, which could fill the memory."""
    codes = whole(runs["impression_id"]).dictionary_encode().indices.to_numpy()
    sizes = _sizes(runs)
    too_many = np.bincount(codes, sizes)[codes] > 4 * MAX_CANDIDATES
    findings.add_rows(_TOO_MANY, "impression_id", runs.drop(_CANDIDATES), too_many, sizes)
    return kept(runs, ~too_many)


def impressions_of(runs: Runs, findings: Findings) -> Impressions:
    """The runs must hold every row of their impressions."""
    heads, offsets, rows = _merged(runs, findings)
    offsets, rows = _without_copies(heads, offsets, rows, findings)
    sizes = np.diff(offsets)
    findings.add_rows(_TOO_MANY, "impression_id", heads, sizes > MAX_CANDIDATES, sizes)

    names = heads.column_names
    columns = {n: whole(heads[n]) if n in names else pa.repeat("", len(heads)) for n in _LABELS}
    if "timestamp" in names:
        columns["timestamp"] = _micros(heads)
    for name in rows.type.names[1:-1]:
        columns[name] = rows.field(name).to_numpy()
    if "sample_weight" in names:
        columns["sample_weight"] = heads["sample_weight"].to_numpy()
    if "model_version" in names:
        columns["model_version"] = whole(heads["model_version"])
    if "position" in columns:
        table = pa.Table.from_struct_array(rows)
        columns["position"] = checked_positions(table, offsets, columns["position"], findings)
    ids = whole(heads["impression_id"])
    return Impressions(offsets, impression_id=ids, item_id=rows.field("item_id"), **columns)


def in_id_order(ids: pa.Array) -> Ints:
    """Shorter ids come first, so that 9 is before 10."""
    keys = pa.table({"length": pc.binary_length(ids), "id": ids})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")])
    return np.array(order, dtype=np.int64)


def _merged(runs: Runs, findings: Findings) -> tuple[pa.Table, Ints, pa.StructArray]:
    """Each impression's context, where its rows start, and the rows."""
    coded = whole(runs["impression_id"]).dictionary_encode()
    if len(coded.dictionary) == len(runs):
        rows = whole(runs[_CANDIDATES]).flatten()
        return runs.drop(_CANDIDATES), offsets_of(_sizes(runs)), rows

    runs = runs.take(pc.sort_indices(coded.indices))
    counts = np.bincount(coded.indices.to_numpy())
    firsts, sizes, context = offsets_of(counts), _sizes(runs), runs.drop(_CANDIDATES)
    heads = context.take(firsts[:-1])
    owners = np.repeat(np.arange(len(heads)), counts)
    for name in (*_LABELS, SAMPLE_WEIGHT.name, MODEL_VERSION.name):
        if name in heads.column_names:
            problem = Fault(
                "differs within an impression",
                "Check that impression ids are not reused. If the column describes the candidate, "
                f'ignore it with columns.{name} = "" in darwo.toml.',
            )
            usual = heads[name].take(owners)
            if (differs := marked(pc.not_equal(context[name], usual))).any():
                spelt = (values.cast(pa.string()) for values in (context[name], usual))
                both = pc.binary_join_element_wise(*spelt, " against ")
                shown = context.drop(name).append_column(name, both)
                findings.add_rows(problem, name, shown, differs, sizes)
    if "timestamp" in heads.column_names:
        times = _micros(context)
        earliest = np.minimum.reduceat(times, firsts[:-1])
        findings.add_rows(_SEVERAL_TIMES, "timestamp", context, times > earliest[owners], sizes)
        heads = heads.drop("timestamp").append_column("timestamp", pa.array(earliest))
    return heads, offsets_of(sizes)[firsts], whole(runs[_CANDIDATES]).flatten()


def _without_copies(
    heads: pa.Table, offsets: Ints, rows: pa.StructArray, findings: Findings
) -> tuple[Ints, pa.StructArray]:
    later, earlier = repeats(rows.field("item_id"), offsets).T
    if not len(later):
        return offsets, rows
    same = np.ones(len(later), np.bool_)
    for name in rows.type.names[1:-1]:
        values = rows.field(name).to_numpy()
        same &= np.isclose(values[later], values[earlier], rtol=0, atol=0, equal_nan=True)
    owners = heads["impression_id"].take(np.searchsorted(offsets, later, "right") - 1)
    repeated = pa.Table.from_struct_array(rows.take(later)).append_column("impression_id", owners)
    named = marked(pc.not_equal(repeated["item_id"], ""))
    findings.add_rows(_COPY, "item_id", repeated, named & same)
    findings.add_rows(_CLASH, "item_id", repeated, named & ~same)
    remaining = np.delete(np.arange(len(rows)), later)
    return np.searchsorted(remaining, offsets), rows.take(remaining)


def _with(table: pa.Table, name: str, values: np.ndarray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def _lists(offsets: Ints, rows: pa.StructArray) -> pa.ListArray:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), rows)


def _sizes(runs: Runs) -> Ints:
    return np.array(pc.list_value_length(runs[_CANDIDATES]), dtype=np.int64)


def _micros(heads: pa.Table) -> Ints:
    return np.array(heads["timestamp"].cast(pa.int64()).fill_null(0))

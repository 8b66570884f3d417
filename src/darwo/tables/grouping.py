"""From runs in any order to whole impressions, and the checks that need a whole impression."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import LABELS, MODEL_VERSION, SAMPLE_WEIGHT
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.model import MAX_CANDIDATES, Ints
from darwo.tables.cells import marked, whole, with_column
from darwo.tables.findings import ORIGIN, Fault, Findings
from darwo.tables.kernels import Hashes, combined, repeats
from darwo.tables.positions import checked_positions
from darwo.tables.runs import ANSWERED, Runs

_SEVERAL_TIMES = Fault("differs within an impression, which takes its earliest time")
_ANSWERED_AGAIN = Fault("was answered again later, and only the last answer counts")
_COPY = Fault("repeats an earlier row exactly, and is counted once")
_CLASH = Fault(
    "is twice in an impression, with different values",
    "Keep one row for each item, and check that impression ids are not reused.",
)
_TOO_MANY = Fault(
    f"has more than {MAX_CANDIDATES:,} candidates",
    "Check that impression_id names one page view, or keep the best candidates.",
)


def impressions_of(runs: Runs, findings: Findings) -> Impressions:
    """The runs must hold every row of their impressions."""
    context, offsets, rows = _merged(last_answers(runs, findings), findings)
    offsets, rows = _without_copies(context, offsets, rows, findings)
    sizes = np.diff(offsets)
    findings.add_rows(_TOO_MANY, "impression_id", context, sizes > MAX_CANDIDATES, sizes)

    columns = {label.name: pa.repeat("", len(context)) for label in LABELS}
    for table in (context.drop([ORIGIN, ANSWERED]), rows.drop(ORIGIN)):
        for name, values in zip(table.column_names, map(whole, table.columns), strict=True):
            if name == "timestamp":
                columns[name] = _micros(table)
            else:
                columns[name] = values if values.type == pa.string() else values.to_numpy()
    if "position" in columns:
        columns["position"] = checked_positions(rows, offsets, columns["position"], findings)
    return Impressions(offsets, **columns)


def last_answers(runs: Runs, findings: Findings) -> Runs:
    """Of an impression that a decision log has more than once, such as a retry, the last answer.

    The rows of one answer share their time and all their labels.
    """
    answered = marked(runs.context[ANSWERED])
    if not answered.any():
        return runs
    ids = runs.ids.dictionary_encode().indices.to_numpy()
    labels = np.zeros(len(runs), np.uint64)
    for values in runs.context.columns:
        if values.type == pa.string():
            labels = combined(labels, whole(values))
    keys = (labels, _micros(runs.context), answered)
    last = np.lexsort((*keys, ids))[np.cumsum(np.bincount(ids)) - 1][ids]
    earlier = answered[last] & np.logical_or.reduce([key != key[last] for key in keys])
    findings.add_rows(_ANSWERED_AGAIN, "impression_id", runs.context, earlier, runs.sizes)
    return runs.kept(~earlier)


def within_limit(runs: Runs, ids: Hashes, findings: Findings) -> np.ndarray:
    """Marks the runs to keep. An impression with far too many rows could fill a worker's memory."""
    slots = (ids >> np.uint64(48)).astype(np.intp)
    too_many = np.bincount(slots, runs.sizes)[slots] > 4 * MAX_CANDIDATES
    suspects = np.unique(ids[too_many], return_inverse=True)[1]
    too_many[too_many] = np.bincount(suspects, runs.sizes[too_many])[suspects] > 4 * MAX_CANDIDATES
    findings.add_rows(_TOO_MANY, "impression_id", runs.context, too_many, runs.sizes)
    return np.logical_not(too_many)


def id_order_key(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Text that sorts in darwo's order of ids: shorter ones first, so that 9 is before 10."""
    lengths = pc.ascii_lpad(pc.binary_length(ids).cast(pa.string()), 10, "0")
    return pc.binary_join_element_wise(lengths, ids, "")


def in_id_order(ids: pa.Array) -> Ints:
    return np.array(pc.sort_indices(id_order_key(ids)), dtype=np.int64)


def _merged(runs: Runs, findings: Findings) -> tuple[pa.Table, Ints, pa.Table]:
    """Each impression's context, where its rows start, and the rows."""
    coded = runs.ids.dictionary_encode()
    if len(coded.dictionary) == len(runs):
        return runs.context, offsets_of(runs.sizes), runs.candidates

    owners = coded.indices.to_numpy().astype(np.int64)
    # A stable argsort, several times quicker than NumPy's own.
    order = np.sort(owners << 32 | np.arange(len(runs))) & 0xFFFFFFFF
    firsts = offsets_of(np.bincount(owners))
    context = runs.context.take(order[firsts[:-1]])
    for column in (*LABELS, SAMPLE_WEIGHT, MODEL_VERSION):
        if column.name in context.column_names:
            _check_same(runs, column.name, context[column.name].take(owners), findings)
    if "timestamp" in context.column_names:
        times = _micros(runs.context)
        earliest = np.minimum.reduceat(times[order], firsts[:-1])
        later = times > earliest[owners]
        findings.add_rows(_SEVERAL_TIMES, "timestamp", runs.context, later, runs.sizes)
        context = with_column(context, "timestamp", earliest)
    sizes = np.bincount(owners, runs.sizes).astype(np.int64)
    return context, offsets_of(sizes), runs.candidates.take(runs.rows_of(order))


def _check_same(runs: Runs, name: str, usual: pa.ChunkedArray, findings: Findings) -> None:
    if (differs := marked(pc.not_equal(runs.context[name], usual))).any():
        fault = Fault(
            "differs within an impression",
            "Check that impression ids are not reused. If the column describes the candidate, "
            f'ignore it with columns.{name} = "" in darwo.toml.',
        )
        spelt = (values.cast(pa.string()) for values in (runs.context[name], usual))
        both = with_column(runs.context, name, pc.binary_join_element_wise(*spelt, " against "))
        findings.add_rows(fault, name, both, differs, runs.sizes)


def _without_copies(
    context: pa.Table, offsets: Ints, rows: pa.Table, findings: Findings
) -> tuple[Ints, pa.Table]:
    later, earlier = repeats(whole(rows["item_id"]), offsets).T
    if not len(later):
        return offsets, rows
    same = np.ones(len(later), np.bool_)
    for column in rows.drop(["item_id", ORIGIN]).columns:
        values = column.to_numpy()
        same &= np.isclose(values[later], values[earlier], rtol=0, atol=0, equal_nan=True)
    owners = context["impression_id"].take(np.searchsorted(offsets, later, "right") - 1)
    repeated = rows.take(later).append_column("impression_id", owners)
    named = marked(pc.not_equal(repeated["item_id"], ""))
    findings.add_rows(_COPY, "item_id", repeated, named & same)
    findings.add_rows(_CLASH, "item_id", repeated, named & ~same)
    remaining = np.delete(np.arange(len(rows)), later)
    return np.searchsorted(remaining, offsets), rows.take(remaining)


def _micros(context: pa.Table) -> Ints:
    if "timestamp" not in context.column_names:
        return np.zeros(len(context), np.int64)
    return np.array(context["timestamp"].cast(pa.int64()).fill_null(0))

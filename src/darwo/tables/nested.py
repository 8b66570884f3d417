"""Rows that each hold a whole impression, with its candidates nested, as one row a candidate.

The candidates may be a list of records, a record of lists, a list in each of their columns, or
JSON text of a list or record.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import CONTEXT_COLUMNS
from darwo.ranking.model import Ints
from darwo.tables.cells import Cells, array_of, whole
from darwo.tables.columns import Wanted
from darwo.tables.findings import ORIGIN, Fault, Findings
from darwo.tables.sources import File, Frame

_UNEVEN = Fault("has lists of different lengths", "Give each candidate a value in every list.")
_NOT_JSON = Fault("is not JSON, as the column's other cells are", "Export it again.")


def cells_of(
    file: File | Frame,
    headings: Sequence[str],
    column_at: Callable[[int], Any],
    origins: Sequence[int] | Ints,
    wanted: Wanted,
    findings: Findings,
) -> Cells:
    """The wanted cells of some rows. Each candidate has the origin of the row that held it."""
    column_at = cache(column_at)

    def selected(names: Sequence[str], values_at: Callable[[int], Any], rows: Any) -> Cells:
        return wanted.select(file, names, findings).cells(values_at, rows)

    ids = wanted.position_of("item_id", headings)
    has_lists = ids is not None and _is_list(column_at(ids).type)
    if not has_lists and not wanted.lacks_required(headings):
        return selected(headings, column_at, origins)
    outer = {name: whole(column_at(at)) for at, name in enumerate(headings)}
    places = pa.table({ORIGIN: pa.array(origins, pa.int64())})
    options: dict[str | None, dict[str, pa.Array]] = {}
    unreadable = {name: np.zeros(len(places), np.bool_) for name in outer}
    if has_lists:
        options[None] = {n: v for n, v in outer.items() if _is_list(v.type) and wanted.known([n])}
    for name, values in outer.items():
        if not has_lists and not wanted.known([name]):
            options[name] = _lists_in(_decoded(values, unreadable[name]))
    counts = {name: wanted.known(list(lists)) for name, lists in options.items()}
    best = [name for name, count in counts.items() if count == max(1, *counts.values())]
    if len(best) > 1:
        fault = Fault(f"could have its candidates in {best[0]!r} or {best[1]!r}", "Remove one.")
        findings.add_file(fault, file.index)
    if not best or not any(column.required for column in wanted.columns):
        return selected(headings, column_at, origins)

    # Where both have a column, the page's context is the row's, and the rest the candidate's.
    context = Wanted(CONTEXT_COLUMNS, wanted.settings)
    lists = {
        name: values
        for name, values in options[best[0]].items()
        if (wanted.rest or wanted.known([name])) and not (name in outer and context.known([name]))
    }
    if best[0] is not None:
        findings.add_rows(_NOT_JSON, best[0], places, unreadable[best[0]])
    lengths = np.array([pc.list_value_length(values).fill_null(0) for values in lists.values()])
    even = (lengths == lengths[0]).all(axis=0)
    findings.add_rows(_UNEVEN, best[0], places, ~even)
    parents = np.repeat(np.arange(len(places)), lengths[0] * even)
    names = [*(name for name in outer if name not in (*lists, best[0])), *lists]

    def flat(at: int) -> pa.Array:
        if names[at] in lists:
            return lists[names[at]].filter(even).flatten()
        return outer[names[at]].take(parents)

    return selected(names, flat, np.asarray(origins)[parents])


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _lists_in(values: pa.Array) -> dict[str, pa.Array]:
    """A list column for each field of the candidates."""
    if pa.types.is_struct(values.type):
        fields = zip(values.type.names, values.flatten(), strict=True)
        return {name: lists for name, lists in fields if _is_list(lists.type)}
    if not _is_list(values.type) or not pa.types.is_struct(values.type.value_type):
        return {}
    offsets = np.cumsum(np.append(0, pc.list_value_length(values).fill_null(0)))
    fields = zip(values.type.value_type.names, values.flatten().flatten(), strict=True)
    return {name: pa.LargeListArray.from_arrays(offsets, items) for name, items in fields}


def _decoded(values: pa.Array, unreadable: np.ndarray) -> pa.Array:
    """JSON text as nested values. Marks the cells that are not JSON."""
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    if values.type not in (pa.string(), pa.large_string()):
        return values
    if not pc.any(pc.match_substring_regex(values, r'^\s*(\[\s*)?\{\s*"')).as_py():
        return values
    decoded: list[Any] = [None] * len(values)
    for row, text in enumerate(values.to_pylist()):
        try:
            decoded[row] = msgspec.json.decode(text) if text else None
        except (ValueError, RecursionError):
            unreadable[row] = True
    return array_of(decoded)

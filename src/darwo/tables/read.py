"""Any table that fits in memory, such as A/B results or an exploration log."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.errors import InputError
from darwo.ranking.columns import Column
from darwo.results import printable
from darwo.settings.schema import Settings
from darwo.tables.cells import Cells, with_column
from darwo.tables.columns import Wanted
from darwo.tables.findings import NO_ROWS, ORIGIN, Fault, Findings, file_and_row
from darwo.tables.formats import read_cells
from darwo.tables.listing import list_files
from darwo.tables.sources import File, Frame, Source
from darwo.tables.values import converted, shown_date_orders, with_date_order

FILE, ROW = "_file", "_row"

_TOTAL = Fault("is a total of the rows above", "Remove it.")


def read_table(
    source: Source,
    columns: Sequence[Column],
    settings: Settings,
    rest: bool = False,
    unremarked: Collection[str] = (),
) -> pa.Table:
    """The columns that are there, checked, with each row's FILE and ROW. Empty cells are null.

    With `rest`, the other columns come too, as the file has them. One `columns` setting serves
    every kind of table, so `unremarked` names those that it may map for another kind.
    """
    findings = Findings()
    files = list_files(source, findings)
    wanted = Wanted(columns, settings, rest, unremarked=unremarked)
    batches: Iterable[Cells] = _batches(files, wanted, findings)
    reading = settings.reading
    if any(column.kind == "time" for column in columns):  # Any row may settle the order of dates.
        batches = list(batches)
        orders = {order for cells in batches for order in shown_date_orders(cells, columns)}
        reading = with_date_order(reading, orders)
    tables = [_with_nulls(converted(c, columns, reading, findings), columns) for c in batches]
    if not tables and not findings.faulty:
        findings.add_file(NO_ROWS, 0)
    names = [file.name for file in files]
    findings.report(names)

    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{names[0]}: a column changes its type. {printable(str(error))}"
        ) from None
    indices, rows = file_and_row(table[ORIGIN].to_numpy())
    table = table.drop_columns([c for c in (ORIGIN, FILE, ROW) if c in table.column_names])
    in_file = pa.DictionaryArray.from_arrays(indices.astype(np.int32), names)
    return table.append_column(FILE, in_file).append_column(ROW, pa.array(rows))


def columns_in(source: Source, columns: Sequence[Column], settings: Settings) -> set[str]:
    """Which of the columns a table's first rows have. Its faults are left to `read_table`."""
    findings = Findings()
    for cells in _batches(list_files(source, findings), Wanted(columns, settings), findings):
        return set(cells.column_names) - {ORIGIN}
    return set()


def place(table: pa.Table, index: int) -> str:
    """Where a row of `read_table` came from, for a message."""
    return f"{table[FILE][index].as_py()} row {table[ROW][index].as_py()}"


def _batches(files: list[File | Frame], wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    for file in files:
        cells = None
        for cells in filter(len, read_cells(file, wanted, findings)):
            yield cells
        if cells is not None:
            _check_last_row(cells, findings)


def _check_last_row(cells: Cells, findings: Findings) -> None:
    last = cells.slice(len(cells) - 1)
    for name in last.column_names:
        is_text = last[name].type == pa.string()
        if is_text and re.fullmatch(r"(?i)(grand )?totals?:?", last[name][0].as_py() or ""):
            # In a long table, "Total" may be one of a column's ordinary values.
            if pc.sum(pc.equal(cells[name], last[name][0])).as_py() == 1:
                findings.add_rows(_TOTAL, name, last, np.ones(1, np.bool_))
            return


def _with_nulls(table: pa.Table, columns: Sequence[Column]) -> pa.Table:
    for column in columns:
        if column.name in table.column_names and column.kind != "time":
            values = table[column.name]
            empty = pc.equal(values, "") if column.kind == "text" else pc.is_nan(values)
            if pc.any(empty).as_py():
                table = with_column(table, column.name, pc.if_else(empty, None, values))
    return table

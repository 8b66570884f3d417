"""From cells to checked values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import Column
from darwo.ranking.model import Floats, Ints
from darwo.settings.reading import ReadingSettings
from darwo.tables.cells import Cells, is_decision_log, marked, plain
from darwo.tables.delimited import DELIMITER
from darwo.tables.findings import Fault, Findings, Mask
from darwo.tables.numbers import (
    NOT_A_NUMBER,
    NULL_WORDS,
    RowsByFault,
    decimal_mark,
    floats,
    numbers,
)
from darwo.tables.text import text_of
from darwo.tables.times import date_orders, times

TIME = pa.timestamp("us", "UTC")

_EMPTY = Fault("is empty", "Fill it in, or remove these rows.")
_NOT_A_FLAG = Fault("is neither true nor false", "Use 1 and 0, or true and false.")
_CORRECT = "Correct these values."
_INFINITE = Fault("is infinite", _CORRECT)
_FLAGS = dict.fromkeys(["1,0", "true", "t", "yes", "y"], "1")
_FLAGS |= dict.fromkeys(["0,0", "false", "f", "no", "n"], "0")


def with_date_order(reading: ReadingSettings, shown: set[str]) -> ReadingSettings:
    """The settings, with the order of day and month filled in if all the dates agree on it."""
    if reading.date_order or len(shown) != 1:
        return reading
    return reading.model_copy(update={"date_order": next(iter(shown))})


def shown_date_orders(cells: Cells, columns: Sequence[Column]) -> set[str]:
    dated = [c.name for c in columns if c.kind == "time" and c.name in cells.column_names]
    return {order for name in dated for order in date_orders(plain(cells[name]))}


def converted(
    cells: Cells,
    columns: Sequence[Column],
    reading: ReadingSettings,
    findings: Findings,
    sizes: Ints | None = None,
) -> pa.Table:
    """The cells with these columns converted: text, times, and float64 with NaN for empty.

    With `sizes`, each row stands for that many equal ones.
    """
    present = [column for column in columns if column.name in cells.column_names]
    delimiter = (cells.schema.metadata or {}).get(DELIMITER, b"").decode()
    numeric = [cells[c.name] for c in present if c.kind in ("number", "rate", "percent")]
    verbatim = is_decision_log(cells)
    percent_columns = () if verbatim else reading.percent_columns
    mark = reading.decimal_mark or decimal_mark(numeric, delimiter)
    reader = _Reader(reading.date_order, mark, percent_columns, verbatim and not delimiter)
    values = dict(zip(cells.column_names, cells.columns, strict=True))
    for column in present:
        # The service takes an empty item id and an infinite quality, so its log may hold them.
        is_item = column.name == "item_id"
        asked = replace(column, blanks=True) if verbatim and is_item else column
        values[column.name], faults = reader.read(plain(cells[column.name]), asked)
        if verbatim and column.name == "quality":
            faults.pop(_INFINITE, None)
        for fault, rows in faults.items():
            findings.add_rows(fault, column.name, cells, rows, sizes)
    return pa.table(values)


def as_text(cells: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Labels as `converted` gives them, with no report of their faults."""
    return text_of(plain(cells), Column("", "text"))[0]


def filled(cells: Cells, columns: Sequence[Column]) -> set[str]:
    """Those of the columns that have a value in some row."""

    def is_blank(values: pa.Array) -> bool:
        if values.type == pa.string():
            return bool(marked(pc.match_substring_regex(values.drop_null(), NULL_WORDS)).all())
        return bool(marked(values.is_null(nan_is_null=True)).all())

    present = [column.name for column in columns if column.name in cells.column_names]
    return {name for name in present if not is_blank(plain(cells[name]))}


@dataclass(frozen=True)
class _Reader:
    date_order: str | None
    decimal_mark: str | None
    percent_columns: Sequence[str]
    verbatim: bool

    def read(self, cells: pa.Array, column: Column) -> tuple[pa.Array, RowsByFault]:
        try:
            values, empty, faults = self._read(cells, column)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            what = f"has the type {cells.type}, which is no {column.kind}"
            fault = Fault(what, "Export it as plain values, one to a row.")
            values, _, _ = self._read(pa.nulls(len(cells), pa.string()), column)
            return values, {fault: np.ones(len(cells), np.bool_)}
        may_be_empty = not column.required if column.blanks is None else column.blanks
        if not may_be_empty and empty.any():
            faults[_EMPTY] = np.logical_and.reduce([empty, *(~m for m in faults.values())])
        return values, faults

    def _read(self, cells: pa.Array, column: Column) -> tuple[pa.Array, Mask, RowsByFault]:
        if column.kind == "text":
            text, faults = text_of(cells, column, self.verbatim)
            return text, marked(pc.equal(pc.binary_length(text), 0)), faults
        if column.kind == "time":
            values, faults = times(cells, self.date_order)
            empty = np.isnan(values)
            micros = np.where(empty, 0, values.clip(0, 2**53)).astype(np.int64)
            return pa.array(micros, TIME, mask=empty), empty, faults
        if column.kind == "count":
            values, faults = _counts(cells)
        elif column.kind == "flag":
            values, faults = _flags(cells)
        else:
            values, faults = self._numbers(cells, column)
        return pa.array(values), np.isnan(values), faults

    def _numbers(self, cells: pa.Array, column: Column) -> tuple[Floats, RowsByFault]:
        in_percent = column.name in self.percent_columns and column.kind == "rate"
        exponent = "" if in_percent else {"rate": "e-2", "percent": ""}.get(column.kind)
        is_bounded = column.kind == "rate" or column.high < np.inf
        if is_bounded and cells.type == pa.bool_():
            cells = cells.cast(pa.string())
        values, faults = numbers(cells, self.decimal_mark, exponent)
        if not is_bounded and NOT_A_NUMBER in faults and faults[NOT_A_NUMBER].any():
            truth = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"]))
            values = np.where(marked(truth.is_valid()), floats(truth), values)
            faults[NOT_A_NUMBER] &= marked(truth.is_null())
        if in_percent:
            values = np.round(values / 100, 15)  # 5.6 / 100 is not the double nearest to 0.056.
        return values, faults | _out_of_range(values, column)


def _counts(cells: pa.Array) -> tuple[Floats, RowsByFault]:
    if cells.type == pa.string():
        words = pc.index_in(pc.ascii_lower(cells), pa.array(list(_FLAGS)))
        cells = pc.coalesce(pa.array(_FLAGS.values()).take(words), cells)
    return numbers(cells, ".", None)


def _flags(cells: pa.Array) -> tuple[Floats, RowsByFault]:
    values, faults = _counts(cells)
    other = (values != 0) & (values != 1) & ~np.isnan(values)
    return values, {_NOT_A_FLAG: np.logical_or.reduce([other, *faults.values()])}


def _out_of_range(values: Floats, column: Column) -> RowsByFault:
    low, high = (0, 1) if column.kind == "rate" else (column.low, column.high)
    least, most = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if low <= least and most <= high and -np.inf < least and most < np.inf:
        return {}
    too_low = Fault("is not above 0" if 0 < low < 1e-300 else f"is below {low:g}", _CORRECT)
    as_percent = (
        "Write a fraction, as 0.06, or 6%. If the whole column is in percent, put "
        f'reading.percent_columns = ["{column.name}"] in darwo.toml.'
    )
    too_high = Fault(f"is above {high:g}", as_percent if column.kind == "rate" else _CORRECT)
    finite = np.where(np.isinf(values), np.nan, values)
    return {_INFINITE: np.isinf(values), too_low: finite < low, too_high: finite > high}

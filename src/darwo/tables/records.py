"""JSON Lines and workbooks, whose cells each have a type of their own."""

import io
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from darwo.tables.cells import HEADER_ROWS, Cells, array_of
from darwo.tables.columns import Wanted
from darwo.tables.findings import Fault, Findings
from darwo.tables.nested import cells_of
from darwo.tables.sources import File

_BATCH_CHARACTERS = 1 << 23
_NOT_AN_OBJECT = Fault(
    "is not a JSON object",
    "If it is the last row, the file is cut off: export it again. Else write one object a line.",
)


def read_json(
    file: File, encoding: str, head: str, wanted: Wanted, findings: Findings
) -> Iterator[Cells]:
    """Arrow's JSON reader is not used, as it turns long ids into floats and refuses mixed ones."""
    with file.stream() as stream:
        text = io.TextIOWrapper(stream, encoding)
        is_array = head.lstrip().startswith("[")
        batches = iter(partial(text.readlines, _BATCH_CHARACTERS), [])
        first = file.origin + 1
        for batch in [list(map(json.dumps, json.load(text)))] if is_array else batches:
            lines = enumerate(batch, first)
            first += len(batch)
            if rows := {at: row for at, line in lines if (row := _object(line, at, findings))}:
                keys = list(dict.fromkeys(chain.from_iterable(rows.values())))
                column_at = partial(_column, rows, keys)
                yield cells_of(file, keys, column_at, list(rows), wanted, findings)


def _column(rows: Mapping[int, Mapping[Any, Any]], keys: Sequence[Any], at: int) -> Any:
    return array_of([row.get(keys[at]) for row in rows.values()])


def _object(line: str, origin: int, findings: Findings) -> dict[str, Any] | None:
    for decode in (msgspec.json.decode, json.loads):  # The slow one takes the NaN it writes.
        try:
            if isinstance(row := decode(line), dict):
                return row
        except (ValueError, RecursionError):
            continue
    if line.strip():
        findings.add_line(_NOT_AN_OBJECT, origin, line.strip())
    return None


def read_workbook(file: File, wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    """With openpyxl, as quicker readers drop the formats that tell 6% from 0.06."""
    import openpyxl

    with file.stream() as stream, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(stream.read()), read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        headers = {title: _header(sheet, wanted) for title, sheet in sheets.items()}
        known = {title: wanted.known(headings) for title, (_, headings) in headers.items()}
        best = [title for title in sheets if known[title] == max(known.values())]
        is_clear = len(best) == 1 or not known[best[0]]
        title = wanted.settings.reading.sheet or (best[0] if is_clear else "")
        if title not in sheets:
            problem = f"has the sheets {', '.join(map(repr, sheets))}"
            remedy = "Name the one to read as reading.sheet in darwo.toml."
            findings.add_file(Fault(problem, remedy), file.index)
            return
        above, headings = headers[title]
        below = enumerate(sheets[title].iter_rows(min_row=above + 1), file.origin + above + 1)
        rows = {
            origin: filled for origin, row in below if (filled := _filled(row[: len(headings)]))
        }
    column_at = partial(_column, rows, range(len(headings)))
    yield cells_of(file, headings, column_at, list(rows), wanted, findings)


def _header(sheet: Any, wanted: Wanted) -> tuple[int, list[str]]:
    """The header's row number, and its headings."""
    sheet.reset_dimensions()  # Or one far-off formatted cell would make every row up to it.
    rows = map(_filled, sheet.iter_rows(max_row=HEADER_ROWS))
    top = [[str(row.get(at, "")) for at in range(max(row, default=0) + 1)] for row in [*rows, {}]]
    at = wanted.header_among(top)
    return at + 1, top[at]


def _filled(row: Sequence[Any]) -> dict[int, Any]:
    return {at: value for at, cell in enumerate(row) if (value := _value(cell)) is not None}


def _value(cell: Any) -> Any:
    """A cell as its sheet shows it, where that changes what it means: 6%, and 007."""
    value = cell.value
    if isinstance(value, str):
        return value.strip() or None
    if type(value) in (int, float):
        if "%" in cell.number_format:
            is_literal = re.search(r'\\%|"[^"]*%', cell.number_format)
            return f"{Decimal(str(value)).scaleb(0 if is_literal else 2):f}%"
        if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
    return value

"""JSON Lines and workbooks, whose cells each have a type of their own."""

import io
import json
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import msgspec

from darwo.tables.cells import HEADER_ROWS, Cells, array_of
from darwo.tables.columns import Wanted
from darwo.tables.delimited import encoding_of
from darwo.tables.findings import Fault, Findings
from darwo.tables.sources import File

_BATCH_LINES = 1 << 16
_NOT_AN_OBJECT = Fault(
    "is not a JSON object",
    "If it is the last row, the file is cut off: export it again. Else write one object a line.",
)


def read_json(file: File, head: bytes, wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    """Arrow's JSON reader is not used, as it turns long ids into floats and refuses mixed ones."""
    encoding = encoding_of(head, wanted)
    with file.stream() as stream:
        text = io.TextIOWrapper(stream, encoding)
        is_array = head.decode(encoding, errors="replace").lstrip().startswith("[")
        lines = enumerate(map(json.dumps, json.load(text)) if is_array else text, file.origin + 1)
        while batch := list(islice(lines, _BATCH_LINES)):
            rows = {at: row for at, line in batch if (row := _object(line, at, findings))}
            if rows:
                yield _cells_of(rows, file, wanted, findings)


def _cells_of(
    rows: dict[int, dict[str, Any]], file: File, wanted: Wanted, findings: Findings
) -> Cells:
    keys = list(dict.fromkeys(chain.from_iterable(rows.values())))
    selection = wanted.select(keys, findings, file.index, file.partition)
    return selection.cells(lambda i: array_of([r.get(keys[i]) for r in rows.values()]), list(rows))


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
    import openpyxl

    with file.stream() as stream, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(stream.read()), data_only=True)
    sheets = {
        sheet.title: [[_value(cell) for cell in row] for row in sheet.iter_rows()] or [[]]
        for sheet in book.worksheets
    }
    headers = {title: _header(rows, wanted) for title, rows in sheets.items()}
    known = {title: wanted.known(headings) for title, (_, headings) in headers.items()}
    best = [title for title in sheets if known[title] == max(known.values())]
    is_clear = len(best) == 1 or not known[best[0]]
    title = wanted.settings.reading.sheet or (best[0] if is_clear else "")
    if title not in sheets:
        problem = f"has the sheets {', '.join(map(repr, sheets))}"
        remedy = "Name the one to read as reading.sheet in darwo.toml."
        findings.add_file(Fault(problem, remedy), file.index)
        return
    at, headings = headers[title]
    below = enumerate(sheets[title][at + 1 :], file.origin + at + 2)
    rows = {origin: row for origin, row in below if any(cell is not None for cell in row)}
    selection = wanted.select(headings, findings, file.index, file.partition)
    yield selection.cells(lambda i: array_of([row[i] for row in rows.values()]), list(rows))


def _header(rows: list[list[Any]], wanted: Wanted) -> tuple[int, list[str]]:
    top = [["" if cell is None else str(cell) for cell in row] for row in rows[:HEADER_ROWS]]
    at = wanted.header_among(top)
    return at, top[at]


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

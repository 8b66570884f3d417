"""CSV and TSV. Every cell is read as text, so that no id becomes a number or a missing value."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from darwo.tables.cells import HEADER_ROWS, Cells, marked
from darwo.tables.columns import Wanted
from darwo.tables.findings import ORIGIN, Fault, Findings
from darwo.tables.nested import cells_of
from darwo.tables.sources import File

DELIMITER = b"delimiter"
"""The schema's note of the delimiter, which hints at the decimal mark."""

_DELIMITERS = "\t;|,"  # The comma is last, as it also turns up inside headings.
_MOST_RAGGED_ROWS = 10_000
_RAGGED = Fault(
    "has more or fewer cells than the header",
    "If it is the last row, the file is cut off: export it again. Else quote cells that hold "
    "the separator.",
)
_OPEN_QUOTE = Fault(
    "has a quote that is not closed, and swallows the rows below", "Close or remove the quote."
)
_NO_LAST_LINE_END = Fault("has no line end after its last row, so that row may be cut short")


def read_delimited(
    file: File, encoding: str, head: str, wanted: Wanted, findings: Findings
) -> Iterator[Cells]:
    headings, delimiter, above = _header(head, wanted)
    skipped: list[int] = []

    def skip(row: pa.csv.InvalidRow) -> str:
        skipped.append(row.number)
        if not row.text.strip(f'{delimiter}" \t\x1a'):
            return "skip"
        findings.add_line(_RAGGED, file.origin + row.number, row.text)
        return "skip" if len(skipped) < _MOST_RAGGED_ROWS else "error"

    names = [str(position) for position in range(len(headings))]
    with file.stream() as stream:
        reader = pa.csv.open_csv(
            stream,
            pa.csv.ReadOptions(
                use_threads=False,  # Or else a ragged row comes without its number.
                block_size=1 << 22,
                skip_rows=above - 1,
                column_names=names,
                encoding=encoding.removesuffix("-sig"),
            ),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
        )
        first = above
        for batch in reader:
            rows = np.arange(first, first + len(batch))
            first += len(batch)
            rows += np.searchsorted(np.array(skipped) - np.arange(len(skipped)), rows, "right")
            table = pa.table(batch).append_column(ORIGIN, pa.array(file.origin + rows))
            table = _without_empty_rows(table.slice(int(rows[0] == above) if len(rows) else 0))
            _check_quotes(table, delimiter, findings)
            origins = table[ORIGIN].to_numpy()
            cells = cells_of(file, headings, partial(_text, table), origins, wanted, findings)
            metadata = (cells.schema.metadata or {}) | {DELIMITER: delimiter}
            yield cells.replace_schema_metadata(metadata)
    # A compressed file has a checksum. In a plain one, this is the only sign of a cut.
    end = file.location.fs.cat_file(file.location.path, start=-2)
    if not file.codec() and not re.search(rb"[\r\n]", end):
        findings.add_file(_NO_LAST_LINE_END, file.index)


def _header(text: str, wanted: Wanted) -> tuple[list[str], str, int]:
    """The headings, the delimiter and the header's line number."""
    lines = list(islice(io.StringIO(text.removeprefix("\ufeff"), newline=None), HEADER_ROWS))
    at = wanted.header_among([re.split(f"[{_DELIMITERS}]", line.strip())[:2000] for line in lines])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        delimiter = sniffer.sniff(lines[at][:4000], _DELIMITERS).delimiter
    except csv.Error:
        delimiter = ","  # There is one column.
    headings = next(csv.reader(lines[at:], delimiter=delimiter, skipinitialspace=True))
    return [heading.strip() for heading in headings], delimiter, at + 1


def _text(table: pa.Table, position: int) -> pa.ChunkedArray:
    return pc.ascii_trim_whitespace(table.column(position).cast(pa.string()))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.arange(len(table))
    for column in table.columns[:-1]:
        cells = column if len(empty) == len(table) else column.take(empty)
        cells = pc.ascii_trim_whitespace(cells.cast(pa.string(), safe=False))
        empty = empty[marked(pc.equal(cells, ""))]
    return table.take(np.delete(np.arange(len(table)), empty)) if len(empty) else table


def _check_quotes(table: pa.Table, delimiter: str, findings: Findings) -> None:
    """A cell with a line break and a whole row's delimiters is rows that a stray quote took."""
    mark = re.escape(delimiter)
    swallowed = f"(?s)^(.*?{mark}){{{min(table.num_columns - 2, 100)}}}"
    for column in table.columns[:-1]:
        if len(table) and b"\n" in column.chunk(0).buffers()[2].to_pybytes():
            taken = marked(pc.match_substring(column, "\n"))
            taken &= marked(pc.match_substring_regex(column, swallowed))
            taken &= ~marked(pc.match_substring_regex(column, r"(?s)^[\[{].*[\]}]\s*$"))  # JSON.
            findings.add_rows(_OPEN_QUOTE, None, table, taken)

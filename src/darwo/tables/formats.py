"""Any file as batches of cells. Its first bytes say what it is, whatever its name."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from darwo.frameworks import cause_of
from darwo.tables.cells import Cells, array_of
from darwo.tables.columns import Wanted
from darwo.tables.delimited import read_delimited
from darwo.tables.findings import ROW_BITS, Fault, Findings
from darwo.tables.nested import cells_of
from darwo.tables.parquet import is_parquet, read_parquet
from darwo.tables.records import read_json, read_workbook
from darwo.tables.sources import File, Frame

_JSON = re.compile(r"\s*(\[\s*)?\{")
_ENCODING = Fault(
    "is not UTF-8, or not in the encoding that the settings name",
    'Save it as UTF-8, or set reading.encoding in darwo.toml, such as "cp1252".',
)
_NOT_A_TABLE = Fault(
    "is not Parquet, CSV, TSV, JSON Lines or xlsx", "Export it in one of these formats."
)


def read_cells(file: File | Frame, wanted: Wanted, findings: Findings) -> Iterator[Cells]:
    if isinstance(file, Frame):
        cells = frame_cells(file, wanted, findings)
        yield from (cells.slice(start, 1 << 18) for start in range(0, len(cells), 1 << 18))
        return
    with reading(file.index, findings):
        if is_parquet(file):
            yield from read_parquet(file, wanted, findings)
            return
        with file.stream() as stream:
            head = stream.read(1 << 18)
        encoding = wanted.settings.reading.encoding or json.detect_encoding(head)
        text = head.decode(encoding, errors="replace")
        if head.startswith(b"PK\x03\x04"):
            yield from read_workbook(file, wanted, findings)
        elif _JSON.match(text) or file.name.lower().endswith((".jsonl", ".ndjson")):
            yield from read_json(file, encoding, text, wanted, findings)
        elif "\0" in text.lstrip()[:32]:
            findings.add_file(_NOT_A_TABLE, file.index)
        elif text.strip():
            yield from read_delimited(file, encoding, text, wanted, findings)


def frame_cells(frame: Frame, wanted: Wanted, findings: Findings) -> Cells:
    """Rows count from 0, as `iloc` does."""
    table = frame.table
    origins = (frame.index << ROW_BITS) + np.arange(len(table))
    if isinstance(table, pa.Table):
        return cells_of(frame, table.column_names, table.column, origins, wanted, findings)
    if levels := [name for name in table.index.names if name and name not in table.columns]:
        table = table.reset_index(levels)
    headings = [str(name) for name in table.columns]
    return cells_of(
        frame, headings, lambda at: array_of(table.iloc[:, at]), origins, wanted, findings
    )


@contextmanager
def reading(file_index: int, findings: Findings) -> Iterator[None]:
    """A file that cannot be read is one more fault, and the other files are still checked."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Each format, codec and file system has errors of its own.
        if re.search(
            r"(?i)out of memory|bad_alloc|alloc\w* of size|launch worker thread", str(error)
        ):
            raise MemoryError(cause_of(error)) from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            problem = _ENCODING
        elif isinstance(error, FileNotFoundError | PermissionError):
            problem = Fault("cannot be opened", "Check that it is there and may be read.")
        else:
            what = f"cannot be read, and may be cut off or damaged ({cause_of(error)})"
            problem = Fault(what, "Export or copy it again.")
        findings.add_file(problem, file_index)

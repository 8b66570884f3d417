"""Files that appear whole or not at all."""

import gzip
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, cast

import fsspec
import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from darwo.errors import InputError, StoreError
from darwo.tables.sources import Location, PathOrUrl, shown

Writer = Callable[[IO[bytes], pa.Schema, Iterable[pa.Table]], None]

# What a spreadsheet would run. A negative whole number is harmless, and may well be an id.
_FORMULA, _NEGATIVE = r"^(\s*[=+\-@]|[\t\r])", r"^-\d+$"


@contextmanager
def replacing(target: PathOrUrl) -> Iterator[IO[bytes]]:
    """A binary file that takes the target's place once the block has ended well."""
    location = Location.of(target).resolved
    fs, path = location.fs, location.path
    if fs.exists(path) and not fs.isfile(path):
        raise InputError(f"{shown(target)} is a folder or a device. Name a file.")
    renames = not location.is_in_bucket and type(fs).mv is not fsspec.AbstractFileSystem.mv
    try:
        Location(fs, path.rpartition("/")[0] or "/").make_folder()
        with _renamed(location) if renames else _uploaded(location) as file:
            yield file
    except OSError as error:
        reason = error.strerror or error
        raise StoreError(f"Cannot write {shown(target)}: {reason}. It is unchanged.") from None


@contextmanager
def _renamed(location: Location) -> Iterator[IO[bytes]]:
    fs, path = location.fs, location.path
    folder, _, name = path.rpartition("/")
    draft = f"{folder}/.{name[:100]}.{uuid.uuid4().hex[:8]}.partial"  # Readers skip dot files.
    try:
        with fs.open(draft, "wb") as file:
            if location.is_local and os.path.exists(path):
                shutil.copymode(path, draft)
            yield file
            if location.is_local:
                file.flush()
                os.fsync(file.fileno())
        (os.replace if location.is_local else fs.mv)(draft, path)
    finally:
        with suppress(OSError):
            fs.rm_file(draft)


@contextmanager
def _uploaded(location: Location) -> Iterator[IO[bytes]]:
    """An object store cannot rename, but shows an upload only once it is complete."""
    with tempfile.NamedTemporaryFile(prefix="darwo-") as file:
        yield file
        file.flush()
        location.fs.put_file(file.name, location.path)


def write_table(target: PathOrUrl, tables: pa.Table | Iterable[pa.Table]) -> None:
    """Write one table, or several with the same columns, in the format of the target's suffix."""
    write, compressed = writer_for(target)
    parts = iter([tables] if isinstance(tables, pa.Table) else tables)
    first = next(parts, pa.table({}))  # It may be long in coming, and a kill would leave a draft.
    with ExitStack() as stack:
        file = stack.enter_context(replacing(target))
        if compressed:  # With no name or time in it, equal tables give equal files.
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        write(file, first.schema, chain([first], parts))


def writer_for(target: PathOrUrl) -> tuple[Writer, bool]:
    """The writer that a suffix asks for, and whether with gzip."""
    name = shown(target).lower()
    suffix, compressed = PurePosixPath(name.removesuffix(".gz")).suffix, name.endswith(".gz")
    if suffix not in _WRITERS or (compressed and suffix == ".parquet"):
        raise InputError(
            f"Cannot tell a format from the name {shown(target)}. End it in .parquet, or in "
            ".csv, .tsv or .jsonl with or without .gz."
        )
    return _WRITERS[suffix], compressed


def _parquet(file: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _delimited(
    delimiter: str, file: IO[bytes], _schema: pa.Schema, tables: Iterable[pa.Table]
) -> None:
    for index, table in enumerate(tables):
        headings = _as_cells(pa.chunked_array([table.column_names], pa.string())).to_pylist()
        cells = pa.table([_as_cells(column) for column in table.columns], headings)
        options = pa.csv.WriteOptions(include_header=index == 0, delimiter=delimiter)
        pa.csv.write_csv(cells, file, options)


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists become JSON, and text that would run as a formula gets an apostrophe in front."""
    if pa.types.is_nested(column.type):
        encoded = [None if v is None else msgspec.json.encode(v) for v in column.to_pylist()]
        return pa.chunked_array([encoded], pa.string())
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view(), pa.binary()):
        return column
    text = column.cast(pa.string())
    runs = pc.and_not(*(pc.match_substring_regex(text, rule) for rule in (_FORMULA, _NEGATIVE)))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _json_lines(file: IO[bytes], _schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str)
    for table in tables:
        for batch in table.to_batches(1 << 16):
            file.write(encoder.encode_lines(batch.to_pylist()))


_WRITERS: dict[str, Writer] = {
    ".parquet": _parquet,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_lines,
}

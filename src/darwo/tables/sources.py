"""The files behind a path, a folder, a pattern or a URL."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import unquote

import fsspec
import pandas as pd
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from darwo.errors import InputError
from darwo.results import printable
from darwo.tables.findings import ROW_BITS, Fault, Findings

PathOrUrl: TypeAlias = str | os.PathLike[str]
InMemory: TypeAlias = pd.DataFrame | pa.Table
Source: TypeAlias = PathOrUrl | InMemory | Sequence[PathOrUrl | InMemory]
"""A file, a folder, a pattern, a URL, a DataFrame, an Arrow table, or a list of these."""

Oldest: TypeAlias = "Callable[[Location], str] | None"
"""Gives a folder's oldest dated name that is worth listing, or "" for all."""

DATED_FOLDER = re.compile(r"\d{4}-\d\d-\d\d")
DATED_FILE = re.compile(DATED_FOLDER.pattern + r"/\d{6}-[^/]+\.parquet")
"""How darwo's decision log names its folders and files."""

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2"}
_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json"}
_SUFFIXES |= {".xlsx", ".gz", ".gzip", ".zst", ".bz2", ".c000", ""}  # The last two are Hive's.


@dataclass(frozen=True)
class Location:
    """A file or a folder on any fsspec file system. It can be sent to a worker."""

    fs: Any
    path: str

    @classmethod
    def of(cls, source: PathOrUrl) -> "Location":
        text = os.fspath(source)
        if "://" not in text:
            return cls(LocalFileSystem(), os.path.abspath(os.path.expanduser(text)))
        try:
            return cls(*fsspec.url_to_fs(text))
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot use {shown(source)}: {error}") from None

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_in_bucket(self) -> bool:
        """An object store's paths start with a bucket's name, and it has no folders."""
        return not self.is_local and not self.path.startswith("/")

    @property
    def resolved(self) -> "Location":
        """With links followed."""
        return Location(self.fs, os.path.realpath(self.path)) if self.is_local else self

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}")

    def make_folder(self) -> None:
        if not self.is_in_bucket:  # There, makedirs would create a mistyped bucket.
            self.fs.makedirs(self.path, exist_ok=True)

    def names(self) -> list[str]:
        return [PurePosixPath(path).name for path in self.fs.ls(self.path, detail=False)]

    def open(self, mode: str = "rb") -> Any:
        # Arrow's own files are read without the GIL.
        return pa.OSFile(self.path, mode) if self.is_local else self.fs.open(self.path, mode)


@dataclass(frozen=True)
class File:
    index: int
    name: str
    location: Location
    version: str
    """Differs once the file has changed."""
    size: int = 0

    @property
    def is_small_and_dated(self) -> bool:
        """Whether it is like the many files that a decision log flushes."""
        name = "/".join(self.location.path.rsplit("/", 2)[-2:])
        return self.size < 1 << 18 and bool(DATED_FILE.fullmatch(name))

    @property
    def origin(self) -> int:
        return self.index << ROW_BITS

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Hive and Spark write as folder names: marketplace=US."""
        pairs = (part.partition("=") for part in PurePosixPath(self.location.path).parts[:-1])
        return {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, equals, value in pairs
            if equals
        }

    @contextmanager
    def stream(self) -> Iterator[Any]:
        """The file's bytes, decompressed."""
        with self.location.open() as raw:
            start = raw.read(4)
        codec = next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)
        with self.location.open() as raw:
            yield pa.input_stream(raw, compression=codec)

    def head(self) -> bytes:
        with self.stream() as stream:
            return bytes(stream.read(1 << 18))


@dataclass(frozen=True, eq=False)
class Frame:
    """A table in memory, read as one more file."""

    index: int
    name: str
    table: InMemory
    is_small_and_dated = False

    @property
    def partition(self) -> dict[str, str | None]:
        return {}


def shown(source: Source) -> str:
    """A name for messages, without the password or the signature that a URL may carry."""
    return ", ".join(map(_name, members(source)))


def members(source: Source) -> list[PathOrUrl | InMemory]:
    listed = list(source) if isinstance(source, list | tuple) else [source]
    for member in listed:
        if not isinstance(member, str | os.PathLike | pd.DataFrame | pa.Table):
            raise InputError(
                f"Cannot read a {type(member).__name__}. Give a path, a pandas DataFrame, an "
                "Arrow table, or a list of these."
            )
    return listed


def list_files(source: Source, findings: Findings, oldest: Oldest = None) -> list[File | Frame]:
    """A file that several of the paths lead to is listed once."""
    files: list[File | Frame] = []
    seen = set()
    for member in members(source):
        if not isinstance(member, str | os.PathLike):
            files.append(Frame(len(files), _name(member), member))
            continue
        root = Location.of(member)
        for path, label, info in _listed(root, _name(member), findings, oldest):
            location = Location(root.fs, path)
            if (real := location.resolved) not in seen:
                seen.add(real)
                files.append(File(len(files), label, location, str(info), info["size"] or 0))
    if not files:
        raise InputError("The list of paths is empty. Name a file or a folder.")
    return files


def _name(member: PathOrUrl | InMemory) -> str:
    if not isinstance(member, str | os.PathLike):
        return "the DataFrame" if isinstance(member, pd.DataFrame) else "the table"
    text = os.fspath(member)
    return printable(re.sub(r"(?<=://)[^/]*@|\?.*", "", text) if "://" in text else text)


def _listed(
    root: Location, name: str, findings: Findings, oldest: Oldest
) -> list[tuple[str, str, Any]]:
    try:
        entries = _entries(root, name, findings, oldest)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each file system has errors of its own, which may quote the URL.
        missing = "there is no such file" if isinstance(error, FileNotFoundError) else None
        reason = missing or getattr(error, "strerror", None) or type(error).__name__
        raise InputError(f"Cannot read {name}: {reason}. Check the path.") from None
    if not entries:
        raise InputError(f"{name} holds no Parquet, CSV or JSON Lines file. Check the path.")
    return sorted(entries)


def _entries(
    root: Location, name: str, findings: Findings, oldest: Oldest
) -> list[tuple[str, str, Any]]:
    if "*" in root.path and not root.fs.exists(root.path):
        found = root.fs.glob(re.sub(r"[\[?]", r"[\g<0>]", root.path), detail=True)
        top, name = (text.split("*")[0].rpartition("/")[0] for text in (root.path, name))
    elif (info := root.fs.info(root.path))["type"] == "directory":
        found, top = _find(root, oldest(root) if oldest else ""), root.path.rstrip("/")
    elif info["type"] == "file":
        return [(root.path, name, info)]
    else:
        raise InputError(f"{name} is a pipe or a device. Save it to a file first.")

    entries = []
    for path, info in found.items():
        inner = PurePosixPath(path.removeprefix(top).lstrip("/"))
        label = os.path.join(name, printable(str(inner)))
        if inner.name in ("_delta_log", ".hoodie") or path.endswith(".metadata.json"):
            raise InputError(
                f"{name} is a Delta, Hudi or Iceberg table, whose files include deleted rows. "
                "Export it as plain Parquet."
            )
        if info["type"] == "directory" or any(map(_is_marker, inner.parts)):
            continue
        if root.is_local and os.path.isdir(path):
            entries += _entries(
                Location(root.fs, path), label, findings, oldest
            )  # A linked folder.
        elif inner.suffix.lower() in _SUFFIXES:
            entries.append((path, label, info))
        else:
            findings.add_file(Fault(f"{label} is not named like a table, and was skipped"), None)
    return entries


def _find(folder: Location, oldest: str) -> dict[str, Any]:
    """Everything in a folder, but for dated folders and files whose names sort before `oldest`."""
    if not oldest:
        return dict(folder.fs.find(folder.path, withdirs=True, detail=True))
    found: dict[str, Any] = {}
    for name in folder.names():
        if not _is_marker(name) and not (DATED_FOLDER.fullmatch(name) and name < oldest[:10]):
            found |= _find(folder / name, "")
    names = {path: path.removeprefix((folder / "").path) for path in found}
    old = {path for path, name in names.items() if DATED_FILE.fullmatch(name) and name < oldest}
    return {path: info for path, info in found.items() if path not in old}


def _is_marker(part: str) -> bool:
    """Such as _SUCCESS, a checksum, or the lock file of an open workbook."""
    return (part.startswith((".", "_", "~$")) and "=" not in part) or part.endswith("$folder$")

"""What a table is read from: a file on any file system, or a DataFrame."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

import fsspec
import pandas as pd
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from darwo.errors import InputError
from darwo.results import printable
from darwo.tables.findings import ROW_BITS

PathOrUrl: TypeAlias = str | os.PathLike[str]
InMemory: TypeAlias = pd.DataFrame | pa.Table
Source: TypeAlias = PathOrUrl | InMemory | Sequence[PathOrUrl | InMemory]
"""A file, a folder, a pattern, a URL, a DataFrame, an Arrow table, or a list of these."""

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2"}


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
        return [path.rstrip("/").rpartition("/")[2] for path in self.fs.ls(self.path, detail=False)]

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
    def origin(self) -> int:
        return self.index << ROW_BITS

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Hive and Spark write as folder names: marketplace=US."""
        pairs = (part.partition("=") for part in self.location.path.split("/")[:-1])
        return {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, equals, value in pairs
            if equals
        }

    def magic(self) -> bytes:
        with self.location.open() as raw:
            return bytes(raw.read(4))

    def codec(self) -> str | None:
        start = self.magic()
        return next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)

    def stream(self) -> pa.NativeFile:
        """The file's bytes, decompressed."""
        codec = self.codec()
        return pa.input_stream(self.location.open(), compression=codec)


@dataclass(frozen=True, eq=False)
class Frame:
    """A table in memory, read as one more file."""

    index: int
    name: str
    table: InMemory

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


def _name(member: PathOrUrl | InMemory) -> str:
    if not isinstance(member, str | os.PathLike):
        return "the DataFrame" if isinstance(member, pd.DataFrame) else "the table"
    text = os.fspath(member)
    return printable(re.sub(r"(?<=://)[^/]*@|\?.*", "", text) if "://" in text else text)

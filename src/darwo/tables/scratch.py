"""The folder for a log's working files, which can be as large as the log."""

import os
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from darwo.errors import StoreError
from darwo.tables.sources import Location, shown

_OPEN, _LOCK = "open", "lock"
REMEDY = "Set reading.spill_folder in darwo.toml to a place with room that all workers share."


@contextmanager
def working_folder(parent: str | None) -> Iterator[Location]:
    home = Location.of(parent or tempfile.gettempdir())
    prefix = f"darwo-log-{socket.gethostname()}-"
    folder = home / f"{prefix}{uuid.uuid4().hex}"
    with ExitStack() as stack:
        stack.callback(_remove, folder)
        try:
            if folder.is_local:
                _remove_abandoned(Path(home.path), prefix)
                # In a folder that the user chose, workers may run as another user.
                os.makedirs(folder.path, 0o777 if parent else 0o700)
                stack.enter_context(FileLock((folder / _LOCK).path))
            else:
                folder.make_folder()
            folder.fs.touch((folder / _OPEN).path)
        except OSError as error:
            where, reason = shown(parent or home.path), error.strerror or error
            raise StoreError(f"Cannot work in {where}: {reason}. {REMEDY}") from None
        yield folder


def call_off(folder: Location) -> None:
    """Tell long tasks, wherever they run, that nobody waits for them any more."""
    with suppress(OSError):
        folder.fs.rm_file((folder / _OPEN).path)


def check_open(folder: Location) -> None:
    if not folder.fs.exists((folder / _OPEN).path):
        raise StoreError(f"A worker cannot reach the working folder {folder.path}. {REMEDY}")


def write(
    location: Location, parts: Sequence[pa.Table | pa.RecordBatch], compress: bool = True
) -> None:
    codec = "lz4" if compress else None
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    try:
        with (
            location.open("wb") as raw,
            pa.ipc.new_file(raw, parts[0].schema, options=options) as writer,
        ):
            for part in parts:
                writer.write(part)
    except OSError as error:
        reason = error.strerror or error
        raise StoreError(f"Cannot write {location.path}: {reason}. {REMEDY}") from None


def read(location: Location, names: Collection[str] = ()) -> pa.Table:
    """Those of the named columns that the file has. With no names, all."""
    with location.open() as raw:
        fields = [at for at, name in enumerate(pa.ipc.open_file(raw).schema.names) if name in names]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        return pa.ipc.open_file(raw, options=options).read_all()


def read_batch(location: Location, index: int) -> pa.RecordBatch:
    with location.open() as raw:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_file(raw, options=options).get_batch(index)


def _remove(folder: Location) -> None:
    if folder.is_local:
        shutil.rmtree(folder.path, ignore_errors=True)
        return
    with suppress(OSError):  # Not `rm`, which reads [1] in a name as a pattern.
        for path in folder.fs.find(folder.path):
            folder.fs.rm_file(path)
        if not folder.is_in_bucket:
            folder.fs.rmdir(folder.path)


def _remove_abandoned(home: Path, prefix: str) -> None:
    """A killed process leaves its folder behind, but not its lock. A new one has none yet."""
    for lock in home.glob(f"{prefix}*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.stat().st_mtime < time.time() - 60:
                with FileLock(lock, blocking=False):
                    shutil.rmtree(lock.parent)

"""Opening the SQLite online store as Feast would, but creating nothing, and on any disk."""

import sqlite3
from pathlib import Path

from darwo.errors import StoreError


def connect(file: Path, timeout: float) -> tuple[sqlite3.Connection, bool]:
    """A connection, and whether it may be kept: one that cannot will not see later writes."""
    if not file.exists():
        raise StoreError(f"The online store {file} does not exist. Run `darwo train LOG`.")
    try:
        return _opened(file, "mode=rw", timeout), True
    except sqlite3.OperationalError as error:
        # Even a reader must create the write-ahead log's index, which a read-only folder or a
        # full disk forbids. While that log is empty, the file alone is the whole store.
        log = Path(f"{file}-wal")
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY or (log.exists() and log.stat().st_size):
            raise
        return _opened(file, "immutable=1", timeout), False


def _opened(file: Path, mode: str, timeout: float) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{file.as_uri()}?{mode}",
        uri=True,
        timeout=timeout,
        detect_types=sqlite3.PARSE_DECLTYPES,
        check_same_thread=False,
    )
    try:
        connection.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection

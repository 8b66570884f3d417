"""The project's own MLflow: a SQLite file and a folder of artifacts.

Only MLflow reads and writes the file's tables. Importing it takes longer than scoring most logs,
so its answers about the model are kept in an index, which holds until the file changes.
"""

import logging
import os
import re
import secrets
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import msgspec
from filelock import FileLock

from darwo.registry.records import CREATED_TAG, ModelRecord, VersionRecord

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

_INDEXED = 200
"""The latest versions, which the index holds besides those with an alias."""
_ARTIFACTS = "/.darwo/artifacts/"
_SETTLED_SECONDS = 3
"""After this long, no file system gives a later write the same modification time."""


class Index(msgspec.Struct):
    digest: str
    """Of the database, when MLflow gave these answers."""
    model: ModelRecord | None = None
    versions: dict[str, VersionRecord] = {}
    complete_from: int = 0
    """A version from this number up that is not listed does not exist."""


class Embedded:
    def __init__(self, state: Path, model_name: str, look_only: bool = False) -> None:
        self.state, self._name, self._look_only = state, model_name, look_only
        self.database = state / "mlflow.db"
        self.uri = _sqlite_uri(self.database)
        self.artifacts = (state / "artifacts").as_uri()
        self._index_file = state / f"index-{sha256(model_name.encode()).hexdigest()[:12]}.json"

    @cached_property
    def client(self) -> "MlflowClient":
        """Creates the database if need be. To look only, it opens a copy: MLflow may migrate it."""
        if self._look_only:
            self._scratch = TemporaryDirectory(prefix="darwo-")
            return _client_of(_copied(self.database, Path(self._scratch.name, "mlflow.db")))
        if not self.database.exists():
            self._create()
        return _client_of(self.database)

    def folder(self, artifact_uri: str) -> Path | None:
        """Where one of the project's own artifacts is now, wherever MLflow recorded it."""
        _, is_own, inside = artifact_uri.rpartition(_ARTIFACTS)
        is_own = is_own if artifact_uri.startswith("file:") else ""
        return self.state / "artifacts" / unquote(inside) if is_own else None

    def index(self) -> Index | None:
        """None if it is out of date, and MLflow must be asked."""
        with suppress(OSError, msgspec.DecodeError):
            index = msgspec.json.decode(self._index_file.read_bytes(), type=Index)
            if index.digest == _digest(self.database) and not self._has_moved(index):
                return index
        return None

    def refresh_index(self) -> None:
        """Does nothing unless MLflow is loaded anyway."""
        if "client" not in vars(self) or not self._may_write() or self.index():
            return
        index = self._ask_mlflow()
        if self._has_moved(index):
            self._register_again()
            index = self._ask_mlflow()
        draft = self._index_file.with_suffix(f".{secrets.token_hex(4)}")
        try:
            draft.write_bytes(msgspec.json.encode(index))
            draft.replace(self._index_file)
        finally:
            draft.unlink(missing_ok=True)

    def _ask_mlflow(self) -> Index:
        digest, client = _digest(self.database), self.client  # A write meanwhile outdates it.
        query = f"name = {self._name!r}"
        try:
            model = ModelRecord.of(client.get_registered_model(self._name))
        except Exception as error:
            if getattr(error, "error_code", None) != "RESOURCE_DOES_NOT_EXIST":
                raise
            return Index(digest)
        latest = client.search_model_versions(query, _INDEXED, ["version_number DESC"])
        versions = {str(one.version): VersionRecord.of(one) for one in latest}
        for version in set(model.aliases.values()) - versions.keys():
            versions[version] = VersionRecord.of(client.get_model_version(self._name, version))
        return Index(digest, model, versions, int(latest[-1].version) if latest.token else 0)

    def _has_moved(self, index: Index) -> bool:
        """Whether MLflow has versions at a path that is gone, which plain MLflow could not load."""
        sources = (one.source.rpartition(_ARTIFACTS)[0] for one in index.versions.values())
        roots = {Path(unquote(one.removeprefix("file://"))) for one in sources if "file:" in one}
        return any(not (root / ".darwo").exists() for root in roots) and self._may_write()

    def _register_again(self) -> None:
        """MLflow cannot change a version's path. So redo the model in a copy, and put that back."""
        with FileLock(self.state / "mlflow.lock"), TemporaryDirectory(prefix="darwo-") as folder:
            before = _digest(self.database)
            draft = _copied(self.database, Path(folder, "mlflow.db"))
            client, name = _client_of(draft), self._name
            model, token = client.get_registered_model(name), None
            versions: dict[int, ModelVersion] = {}
            while page := client.search_model_versions(f"name = {name!r}", page_token=token):
                versions |= {int(one.version): one for one in page}
                if not (token := page.token):
                    break
            for alias in model.aliases:
                client.delete_registered_model_alias(name, alias)
            client.delete_registered_model(name)
            client.create_registered_model(name, model.tags, model.description)
            for number in range(1, max(versions) + 1):
                if old := versions.get(number):
                    record = VersionRecord.of(old)
                    own = self.folder(record.source)
                    tags = record.tags | {CREATED_TAG: str(record.created_ms)}
                    source, text = own.as_uri() if own else record.source, old.description
                    client.create_model_version(name, source, record.run_id, tags, description=text)
                else:  # It was deleted, and its number stays taken.
                    client.create_model_version(name, self.artifacts)
                    client.delete_model_version(name, str(number))
            for alias, version in model.aliases.items():
                client.set_registered_model_alias(name, alias, version)
            if _digest(self.database) == before:
                _copied(draft, self.database)

    def _may_write(self) -> bool:
        writable = os.access(self.state, os.W_OK) and os.access(self.database, os.W_OK)
        return writable and not self._look_only

    def _create(self) -> None:
        # MLflow's migrations are not one transaction, so the file gets its name only when whole.
        with FileLock(self.state / "mlflow.lock"), TemporaryDirectory(prefix="darwo-") as folder:
            if not self.database.exists():
                _client_of(made := Path(folder, "mlflow.db"))
                (draft := self.state / "mlflow.draft").write_bytes(made.read_bytes())
                draft.replace(self.database)


def _client_of(database: Path) -> "MlflowClient":
    from mlflow import MlflowClient

    # Some releases create ./mlruns on opening a database, and reset logging on migrating one.
    stray, root = Path("mlruns"), logging.getLogger()
    was_there, level, handlers = stray.exists(), root.level, root.handlers[:]
    try:
        return MlflowClient(_sqlite_uri(database), _sqlite_uri(database))
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
        if not was_there:
            with suppress(OSError):
                stray.rmdir()


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub("[%?#]", lambda found: quote(found[0]), path.as_posix())


def _opened(database: Path) -> closing[sqlite3.Connection]:
    """Creates nothing. Closing a plain file object would drop this process's SQLite locks."""
    return closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", timeout=20, uri=True))


def _copied(source: Path, target: Path) -> Path:
    """In one transaction on each side."""
    with _opened(source) as reading, closing(sqlite3.connect(target, timeout=20)) as writing:
        reading.backup(writing)
    return target


def _digest(database: Path) -> str:
    """Of the contents, so that it holds for a copy of the project too."""
    status = database.stat()
    settled = time.time() - status.st_ctime > _SETTLED_SECONDS
    if settled and not Path(f"{database}-wal").exists():
        return _remembered_digest(database, status.st_ino, status.st_ctime_ns)
    return _remembered_digest.__wrapped__(database)


@lru_cache(maxsize=8)
def _remembered_digest(database: Path, *unchanged: int) -> str:
    with _opened(database) as connection:
        connection.execute("BEGIN")
        connection.execute("PRAGMA schema_version")  # Takes the read lock, or says what is wrong.
        contents = connection.serialize()
    return f"{len(contents)}-{zlib.crc32(contents):08x}"

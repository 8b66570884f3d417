"""Opening an online store through Feast's OnlineStore interface, with what each kind needs."""

import json
import os
import shutil
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import redis
from feast import FeatureView, RepoConfig
from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.permissions.client.http_auth_requests_wrapper import get_http_auth_requests_session
from feast.type_map import python_values_to_proto_values
from filelock import FileLock

from darwo.errors import StoreError
from darwo.feature_repo.config import PATIENT_SECONDS, repo_config, sqlite_file
from darwo.feature_repo.rows import Name, Row, entity_keys
from darwo.project import Project

_LOCK_SECONDS = 20


class StoreConnection:
    """To any store that Feast has a driver for. Use it from one thread."""

    def __init__(self, project: Project, config: RepoConfig) -> None:
        self._project, self._config = project, config
        self._configs = {config.project: config}
        self._store = get_online_store_from_config(config.online_store)

    @property
    def is_current(self) -> bool:
        return True

    def read(self, home: str, view: FeatureView, names: Sequence[Name]) -> list[Row | None]:
        """The rows of a view in the Feast project `home`."""
        keys, features = entity_keys(view, names), [feature.name for feature in view.features]
        return [row for _, row in self._store.online_read(self._in(home), view, keys, features)]

    def write(self, home: str, view: FeatureView, rows: dict[Name, Row]) -> None:
        # Some stores drop a row that is not newer than theirs, as one with a late push would be.
        now = datetime.now(UTC)
        keyed = zip(entity_keys(view, list(rows)), rows.values(), strict=True)
        batch = [(key, row, now, None) for key, row in keyed]
        self._store.online_write_batch(self._in(home), view, list(batch), None)

    def update(self, create: Sequence[FeatureView] = (), drop: Sequence[FeatureView] = ()) -> None:
        """Create or drop views' tables, in darwo's own Feast project."""
        self._store.update(self._config, drop, create, [], [], partial=True)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps this machine's other darwo processes from writing between a read and its write."""
        state = self._project.state
        shared = Path(gettempdir(), f"darwo-{os.getuid()}-{self._config.project}.lock")
        file = state / "online.lock" if os.access(state, os.W_OK) else shared
        with FileLock(file).acquire(_LOCK_SECONDS, poll_interval=0.002):
            yield

    def _in(self, home: str) -> RepoConfig:
        if home not in self._configs:
            self._configs[home] = self._config.model_copy(update={"project": home})
        return self._configs[home]


class _SQLite(StoreConnection):
    def __init__(self, project: Project, config: RepoConfig, file: Path) -> None:
        if not file.exists():  # Feast would create it.
            raise StoreError(f"The online store {file} does not exist. Run `darwo train LOG`.")
        self._file = file
        self._copy = None
        if _needs_a_copy(file):
            self._copy = TemporaryDirectory(prefix="darwo-")
            online = {"type": "sqlite", "path": shutil.copyfile(file, f"{self._copy.name}/copy.db")}
            config = repo_config(project, 0, online_store=online)
        self._opened = self._identity()
        super().__init__(project, config)
        weakref.finalize(self, _close, self._store)

    @property
    def is_current(self) -> bool:
        return self._identity() == self._opened

    def write(self, home: str, view: FeatureView, rows: dict[Name, Row]) -> None:
        if self._copy:
            raise StoreError(f"The online store {self._file} is read-only.")
        super().write(home, view, rows)

    def _identity(self) -> tuple[int, ...]:
        """Changes when the file is replaced or, if it is a copy that we read, written."""
        status = self._file.stat()
        written = (status.st_mtime_ns, Path(f"{self._file}-wal").exists()) if self._copy else ()
        return status.st_ino, *written


def _close(store: object) -> None:
    """Feast never closes its connection, and only the last close folds the write-ahead log in."""
    for held in vars(store).values():
        if isinstance(held, sqlite3.Connection):
            held.close()


def _needs_a_copy(file: Path) -> bool:
    """Even a reader must create the write-ahead log's index, which a read-only folder forbids."""
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.OperationalError as error:
        log = Path(f"{file}-wal")  # While it is empty, the file alone is the whole store.
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY or (log.exists() and log.stat().st_size):
            raise
        return True
    return False


class _Redis(StoreConnection):
    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps darwo's processes on every machine from writing in between."""
        name = f"darwo:lock:{self._config.project}:{self._project.settings.model_name}"
        with self._client.lock(name, _LOCK_SECONDS / 2, 0.002, blocking_timeout=_LOCK_SECONDS):
            yield

    @cached_property
    def _client(self) -> Any:
        """From Feast's `host:port,host:port,option=value`."""
        online = self._config.online_store
        parts = [part.partition("=") for part in online.connection_string.split(",")]
        options = {name: _decoded(value) for name, is_option, value in parts if is_option}
        addresses = [name.rpartition(":") for name, is_option, _ in parts if not is_option]
        nodes = [(host, int(port)) for host, _, port in addresses]
        if online.redis_type == "redis_sentinel":
            sentinel: Any = redis.Sentinel
            return sentinel(nodes, **options).master_for(online.sentinel_master)
        if online.redis_type == "redis_cluster":
            startup: Any = redis.cluster.ClusterNode
            return redis.RedisCluster(startup_nodes=[startup(*one) for one in nodes], **options)
        return redis.Redis(*nodes[0], **options)


def _decoded(option: str) -> Any:
    try:
        return json.loads(option)
    except ValueError:
        return option


class _FeatureServer(StoreConnection):
    def read(self, home: str, view: FeatureView, names: Sequence[Name]) -> list[Row | None]:
        """By the server's own request, as the driver's `online_read` sends one join key only."""
        request: dict[str, Any] = {
            "features": [f"{view.name}:{feature.name}" for feature in view.features],
            "entities": dict(zip(view.join_keys, map(list, zip(*names, strict=True)), strict=True)),
        }
        server = self._config.online_store
        response = get_http_auth_requests_session(self._config.auth_config).post(
            f"{server.path}/get-online-features",
            json=request,
            verify=server.cert or True,
            timeout=PATIENT_SECONDS,
        )
        if not response.ok:
            raise OSError(f"its server answered {response.status_code}, {response.text}")
        answer = response.json()
        results = dict(zip(answer["metadata"]["feature_names"], answer["results"], strict=True))
        rows: list[Row] = [{} for _ in names]
        for feature in view.features:
            for row, value in zip(rows, results[feature.name]["values"], strict=True):
                if value is not None:
                    kind = feature.dtype.to_value_type()
                    (row[feature.name],) = python_values_to_proto_values([value], kind)
        return [row or None for row in rows]


def connect(project: Project, config: RepoConfig) -> StoreConnection:
    if file := sqlite_file(project):
        return _SQLite(project, config, file)
    kind = {"redis": _Redis, "remote": _FeatureServer}.get(
        config.online_store.type, StoreConnection
    )
    return kind(project, config)

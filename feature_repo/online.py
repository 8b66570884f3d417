"""Histories in Feast's online store. No registry is read, so only the store itself need be up."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from feast import FeatureView
from feast.infra.online_stores.helpers import get_online_store_from_config
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import DoubleList, Value

from darwo.errors import StoreError
from darwo.feature_repo import views
from darwo.feature_repo.config import guarded, repo_config, sqlite_file
from darwo.feature_repo.history import DAY, SECOND, Histories, Keys, Observed, keys_of
from darwo.feature_repo.views import AS_OF, COUNT, RESPONSE
from darwo.project import Project
from darwo.ranking.aggregates import AGGREGATE_COUNT, AGGREGATE_NAMES
from darwo.ranking.model import Floats, Ints
from darwo.ranking.profile import RESPONSE_SIZE

Row = tuple[datetime | None, dict[str, Value] | None]

_BATCH = 250
"""Keys in one transaction: few enough that readers and other writers hardly wait."""
_LOCK_SECONDS = 20
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Online:
    """Use each from one thread. Every failure is a StoreError, and the next call tries afresh."""

    def __init__(self, project: Project, timeout: float = 1.0) -> None:
        self._project = project
        self._settings = project.settings.features
        self._config = repo_config(project, timeout)
        self._file = sqlite_file(project)
        self._views = views.define(project.settings, project.state)[:2]

    def read(
        self, seeds: Sequence[str], categories: Sequence[tuple[str, str]]
    ) -> tuple[list[Floats | None], list[Floats | None]]:
        """The history of each seed item, and of each (marketplace, category)."""
        seed_view, category_view = self._views
        with self._guarded():
            return (
                self._histories(self._rows(seed_view, [(seed,) for seed in seeds])),
                self._histories(self._rows(category_view, categories)),
            )

    def push(self, observed: Observed) -> None:
        """Fold fresh impressions in. One that comes late adds its share, and replaces nothing."""
        with self._guarded():
            for view, keys in zip(self._views, keys_of(observed), strict=True):
                for first in range(0, keys.size, _BATCH):
                    chosen = np.arange(first, min(first + _BATCH, keys.size))
                    rows = np.flatnonzero((keys.of >= first) & (keys.of <= chosen[-1]))
                    seen = (keys.of[rows] - first, observed.timestamp[rows], observed.profile[rows])
                    self._fold(view, _names(keys, chosen), *seen)

    def materialize(self, final: Sequence[tuple[Keys, Histories]], shift: int) -> None:
        """Write a log's last snapshots, except over live histories of later impressions."""
        with self._guarded():
            for view, (keys, histories) in zip(self._views, final, strict=True):
                age = time.time() * SECOND - (histories.latest + shift)
                live = np.flatnonzero(age <= self._settings.ttl_days * DAY)
                for first in range(0, len(live), _BATCH):
                    chosen = live[first : first + _BATCH]
                    names = _names(keys, chosen)
                    self._replace(view, names, [_row(histories, key, shift) for key in chosen])

    def _fold(
        self, view: FeatureView, names: list[tuple[str, ...]], key: Ints, at: Ints, profile: Floats
    ) -> None:
        histories = Histories.empty(len(names))
        with self._exclusive():
            rows = self._rows(view, names)
            for i, ((_, values), found) in enumerate(zip(rows, self._histories(rows), strict=True)):
                if values and found is not None:
                    histories.mean[i], histories.count[i] = found[:-2], found[-2]
                    histories.latest[i] = round(values[AS_OF].double_val * SECOND)
            histories.fold(key, at, profile, self._settings.half_life_days)
            self._write(view, names, [_row(histories, i, 0) for i in range(len(names))])

    def _replace(self, view: FeatureView, names: list[tuple[str, ...]], fresh: list[Row]) -> None:
        with self._exclusive():
            rows = self._rows(view, names)
            wanted = [
                i
                for i, found in enumerate(self._histories(rows))
                if found is None or not _is_later(rows[i], fresh[i])
            ]
            self._write(view, [names[i] for i in wanted], [fresh[i] for i in wanted])

    def _histories(self, rows: list[Row]) -> list[Floats | None]:
        now = time.time()
        return [self._history(values, now) if values else None for _, values in rows]

    def _history(self, values: dict[str, Value], now: float) -> Floats | None:
        response = values[RESPONSE].double_list_val.val
        age = max(0.0, now - values[AS_OF].double_val) * SECOND / DAY
        # Redis answers an unknown key with empty values, and no store enforces the view's ttl.
        if len(response) != RESPONSE_SIZE or age > self._settings.ttl_days:
            return None
        aggregates = [values[name].double_val for name in AGGREGATE_NAMES]
        return np.array([*aggregates, *response, values[COUNT].double_val, age])

    def _rows(self, view: FeatureView, names: Sequence[tuple[str, ...]]) -> list[Row]:
        if not names:
            return []
        rows: list[Row] = self._store.online_read(self._config, view, _entity_keys(view, names))
        return rows

    def _write(self, view: FeatureView, names: list[tuple[str, ...]], rows: list[Row]) -> None:
        keyed = zip(_entity_keys(view, names), rows, strict=True)
        batch = [(key, values, timestamp, None) for key, (timestamp, values) in keyed]
        self._store.online_write_batch(self._config, view, batch, None)

    @cached_property
    def _store(self) -> Any:
        store: Any = get_online_store_from_config(self._config.online_store)
        if self._file:
            store._conn = _connect(self._file)
        return store

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keeps other darwo processes from writing between a read and its write."""
        if self._file:
            with self._store._conn as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield
        elif self._config.online_store.type == "redis":
            client = self._store._get_client(self._config.online_store)
            name = f"darwo:lock:{self._config.project}:{self._views[0].name}"
            with client.lock(name, _LOCK_SECONDS / 2, sleep=0.002, blocking_timeout=_LOCK_SECONDS):
                yield
        else:
            yield

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with guarded(self._project):
                yield
        except StoreError:
            self.__dict__.pop("_store", None)
            raise


def _connect(file: Path) -> sqlite3.Connection:
    """As Feast would, but creating nothing, and from a read-only folder too."""
    if not file.exists():
        raise StoreError(f"The online store {file} does not exist. Run `darwo train LOG`.")
    # A reader of a write-ahead log must create that log, unless told that nobody writes.
    frozen = not os.access(file.parent, os.W_OK) and not Path(f"{file}-wal").exists()
    connection = sqlite3.connect(
        f"{file.as_uri()}?{'immutable=1' if frozen else 'mode=rw'}",
        uri=True,
        timeout=_LOCK_SECONDS,
        detect_types=sqlite3.PARSE_DECLTYPES,
        check_same_thread=False,
    )
    connection.execute("PRAGMA synchronous = NORMAL")
    return connection


def _names(keys: Keys, chosen: Ints) -> list[tuple[str, ...]]:
    return list(zip(*(column.take(chosen).to_pylist() for column in keys.columns), strict=True))


def _entity_keys(view: FeatureView, names: Sequence[tuple[str, ...]]) -> list[EntityKey]:
    join_keys = view.join_keys
    return [
        EntityKey(join_keys=join_keys, entity_values=[Value(string_val=part) for part in name])
        for name in names
    ]


def _row(histories: Histories, key: int, shift: int) -> Row:
    mean, latest = histories.mean[key].tolist(), int(histories.latest[key])
    values = {name: Value(double_val=mean[i]) for i, name in enumerate(AGGREGATE_NAMES)}
    values[RESPONSE] = Value(double_list_val=DoubleList(val=mean[AGGREGATE_COUNT:]))
    values[COUNT] = Value(double_val=histories.count[key])
    values[AS_OF] = Value(double_val=(latest + shift) / SECOND)
    return _EPOCH + timedelta(microseconds=latest + 1), values


def _is_later(stored: Row, fresh: Row) -> bool:
    """A time in the future came from a wrong clock, and gives way."""
    return bool(stored[0] and fresh[0] and fresh[0] < stored[0] <= datetime.now(UTC))

"""Histories in Feast's online store. No registry is read, so only the store itself need be up."""

import logging
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from feast import FeatureView
from feast.infra.online_stores.helpers import get_online_store_from_config

from darwo.errors import StoreError
from darwo.feature_repo import views
from darwo.feature_repo.config import guarded, repo_config, sqlite_file
from darwo.feature_repo.connection import connect
from darwo.feature_repo.history import DAY, Histories, Keys, Observed, keys_of, now
from darwo.feature_repo.rows import (
    Name,
    Row,
    entity_key,
    event_time,
    history_of,
    in_key_order,
    is_alike,
    is_later,
    mean_of,
    names_of,
    row_of,
)
from darwo.feature_repo.views import AS_OF, COUNT
from darwo.project import Project
from darwo.ranking.model import Floats, Ints

log = logging.getLogger(__name__)

_BATCH = 250
"""Keys in one transaction: few enough that readers and other writers hardly wait."""
_LOCK_SECONDS = 20


class Online:
    """Use each from one thread. Every failure is a StoreError, and the next call tries afresh."""

    def __init__(self, project: Project, timeout: float = 1.0) -> None:
        self._project = project
        self._settings = project.settings.features
        self._config = repo_config(project, timeout)
        self._file = sqlite_file(project)
        self._views = cache(lambda name: views.define(project.settings, project.state, name).stored)
        self._reusable = True

    def read(
        self, seeds: Sequence[str], categories: Sequence[tuple[str, str]], history_set: str = ""
    ) -> tuple[list[Floats | None], list[Floats | None]]:
        """The history of each seed item, and of each (marketplace, category), or None."""
        seed_view, category_view = self._views(history_set)
        with self._guarded():
            return (
                list(map(history_of, self._live_rows(seed_view, [(seed,) for seed in seeds]))),
                list(map(history_of, self._live_rows(category_view, categories))),
            )

    def push(self, observed: Observed, history_set: str = "") -> None:
        """Fold fresh impressions in. One that comes late adds its share, and replaces nothing."""
        with self._guarded():
            for view, keys in zip(self._views(history_set), keys_of(observed), strict=True):
                for first in range(0, keys.size, _BATCH):
                    chosen = np.arange(first, min(first + _BATCH, keys.size))
                    rows = np.flatnonzero((keys.of >= first) & (keys.of <= chosen[-1]))
                    seen = (keys.of[rows] - first, observed.timestamp[rows], observed.profile[rows])
                    self._fold(view, names_of(keys, chosen), *seen)

    def materialize(self, final: Sequence[tuple[Keys, Histories]], shift: int) -> None:
        """Write a log's last snapshots, except over live histories of later impressions."""
        with self._guarded():
            for view, (keys, histories) in zip(self._views(""), final, strict=True):
                live = np.flatnonzero(histories.latest + shift >= self._expiry())
                live = in_key_order(keys, self._busiest(view, histories, live))
                for first in range(0, len(live), _BATCH):
                    chosen = live[first : first + _BATCH]
                    rows = [row_of(histories, key, shift) for key in chosen]
                    self._replace(view, dict(zip(names_of(keys, chosen), rows, strict=True)))

    def _busiest(self, view: FeatureView, histories: Histories, live: Ints) -> Ints:
        most = self._settings.max_online_keys
        if len(live) <= most:
            return live
        log.warning(
            "Only the busiest %s of %s keys of %s go online: see features.max_online_keys.",
            f"{most:,}",
            f"{len(live):,}",
            view.name,
        )
        half_lives = histories.latest[live] / (self._settings.half_life_days * DAY)
        return live[np.argsort(np.log2(histories.count[live]) + half_lives)[-most:]]

    def _fold(
        self, view: FeatureView, names: list[Name], key: Ints, timestamp: Ints, profile: Floats
    ) -> None:
        histories = Histories.empty(len(names))
        with self._exclusive():
            for i, row in enumerate(self._live_rows(view, names)):
                if row and is_alike(mean := mean_of(row), profile[-1]):
                    histories.mean[i], histories.count[i] = mean, row[COUNT].double_val
                    histories.latest[i] = row[AS_OF].int64_val
            histories.fold(key, timestamp, profile, self._settings.half_life_days)
            self._write(view, {name: row_of(histories, i, 0) for i, name in enumerate(names)})

    def _replace(self, view: FeatureView, fresh: dict[Name, Row]) -> None:
        with self._exclusive():
            names = list(fresh)
            for name, stored in zip(names, self._live_rows(view, names), strict=True):
                new = fresh[name]
                if stored and is_later(stored, new) and is_alike(mean_of(stored), mean_of(new)):
                    del fresh[name]
            self._write(view, fresh)

    def _live_rows(self, view: FeatureView, names: Sequence[Name]) -> list[Row | None]:
        """No store enforces the view's ttl, and Redis answers an unknown key with empty values."""
        if not names:
            return []
        keys, expiry = [entity_key(view, name) for name in names], self._expiry()
        return [
            row if row and row[COUNT].double_val and row[AS_OF].int64_val >= expiry else None
            for _, row in self._store.online_read(self._config, view, keys)
        ]

    def _write(self, view: FeatureView, rows: dict[Name, Row]) -> None:
        batch = [(entity_key(view, name), row, event_time(row), None) for name, row in rows.items()]
        self._store.online_write_batch(self._config, view, batch, None)

    def _expiry(self) -> float:
        return now() - self._settings.ttl_days * DAY

    @cached_property
    def _store(self) -> Any:
        store: Any = get_online_store_from_config(self._config.online_store)
        if self._file:
            store._conn, self._reusable = connect(self._file, _LOCK_SECONDS)
            weakref.finalize(store, store._conn.close)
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
            name = f"darwo:lock:{self._config.project}:{self._views('')[0].name}"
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
            self._reusable = False
            raise
        finally:
            if not self._reusable:
                self.__dict__.pop("_store", None)
                self._reusable = True

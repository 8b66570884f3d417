"""Histories in Feast's online store. No registry is read, so only the store itself need be up."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from feast import FeatureView

from darwo.feature_repo import views
from darwo.feature_repo.config import feast_projects, guarded, is_keyed, repo_config
from darwo.feature_repo.connection import StoreConnection, connect
from darwo.feature_repo.history import DAY, Histories, Keys, Observed, keys_of, now
from darwo.feature_repo.rows import (
    Name,
    Row,
    history_of,
    in_key_order,
    is_alike,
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


class _Place(NamedTuple):
    """Where one set's seed histories, or its category histories, are stored."""

    view: FeatureView
    homes: list[str]
    """The Feast projects to look in, darwo's own first."""
    prefix: str = ""
    """For a set that shares its view with others: what its keys begin with."""

    def stored(self, name: Name) -> Name:
        return (json.dumps([self.prefix, *name]),) if self.prefix else name


class Online:
    """Use each from one thread. Every failure is a StoreError, and the next call tries afresh."""

    def __init__(self, project: Project, timeout: float = 1.0) -> None:
        self._project = project
        self._settings = project.settings.features
        self._config = repo_config(project, timeout)
        self._homes = feast_projects(project)
        self._places: dict[str, list[_Place]] = {}
        self._open: StoreConnection | None = None

    def read(
        self, seeds: Sequence[str], categories: Sequence[tuple[str, str]], history_set: str = ""
    ) -> tuple[list[Floats | None], list[Floats | None]]:
        """The history of each seed item, and of each (marketplace, category), or None."""
        of_seeds, of_categories = self._places_of(history_set)
        with self._connected() as store:
            _, seed_rows = self._live_rows(store, of_seeds, [(seed,) for seed in seeds])
            _, category_rows = self._live_rows(store, of_categories, categories)
        return list(map(history_of, seed_rows)), list(map(history_of, category_rows))

    def push(self, observed: Observed, history_set: str = "") -> None:
        """Fold fresh impressions in. One that comes late adds its share, and replaces nothing."""
        with self._connected() as store:
            for place, keys in zip(self._places_of(history_set), keys_of(observed), strict=True):
                for first in range(0, keys.size, _BATCH):
                    chosen = np.arange(first, min(first + _BATCH, keys.size))
                    rows = np.flatnonzero((keys.of >= first) & (keys.of <= chosen[-1]))
                    seen = (keys.of[rows] - first, observed.timestamp[rows], observed.profile[rows])
                    self._fold(store, place, names_of(keys, chosen), *seen)

    def materialize(
        self, final: Sequence[tuple[Keys, Histories]], shift: int, history_set: str, reused: bool
    ) -> None:
        """Fill a set with a log's last snapshots, in place of what it held if it is `reused`."""
        places = self._places_of(history_set)
        with self._connected() as store:
            if reused and not is_keyed(history_set):
                store.update(drop=[place.view for place in places])
            store.update(create=[place.view for place in places])
            for place, (keys, histories) in zip(places, final, strict=True):
                live = np.flatnonzero(histories.latest + shift >= self._expiry())
                live = in_key_order(keys, self._busiest(place.view, histories, live))
                for first in range(0, len(live), _BATCH):
                    chosen = live[first : first + _BATCH]
                    rows = (row_of(histories, key, shift) for key in chosen)
                    names = map(place.stored, names_of(keys, chosen))
                    store.write(place.homes[0], place.view, dict(zip(names, rows, strict=True)))

    def adopt(self, known: Sequence[Sequence[Name]]) -> None:
        """Copy these keys of the unnamed set from the team's Feast project into darwo's own."""
        with self._connected() as store:
            for place, names in zip(self._places_of(""), known, strict=True):
                store.update(create=[place.view])
                for first in range(0, len(names), _BATCH):
                    batch = names[first : first + _BATCH]
                    with store.exclusive():
                        home, rows = self._live_rows(store, place, batch)
                        live = {name: row for name, row in zip(batch, rows, strict=True) if row}
                        store.write(home, place.view, live)

    def try_writing(self, history_set: str) -> None:
        """Write a history of no impressions, which no read returns."""
        place = self._places_of(history_set)[0]
        with self._connected() as store:
            empty = row_of(Histories.empty(1), 0, 0)
            store.write(place.homes[0], place.view, {place.stored(("",)): empty})

    def _places_of(self, history_set: str) -> list[_Place]:
        if history_set not in self._places:
            stored = views.define(self._project.settings, self._project.state, history_set).stored
            homes = self._homes if history_set == "" else self._homes[:1]
            self._places[history_set] = (
                [_Place(stored[0], homes, history_set)] * 2
                if is_keyed(history_set)
                else [_Place(view, homes) for view in stored]
            )
        return self._places[history_set]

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
        self,
        store: StoreConnection,
        place: _Place,
        names: list[Name],
        key: Ints,
        timestamp: Ints,
        profile: Floats,
    ) -> None:
        histories = Histories.empty(len(names))
        with store.exclusive():
            home, rows = self._live_rows(store, place, names)
            for i, row in enumerate(rows):
                if row and is_alike(mean := mean_of(row), profile[-1]):
                    histories.mean[i], histories.count[i] = mean, row[COUNT].double_val
                    histories.latest[i] = row[AS_OF].int64_val
            histories.fold(key, timestamp, profile, self._settings.half_life_days)
            folded = {place.stored(name): row_of(histories, i, 0) for i, name in enumerate(names)}
            store.write(home, place.view, folded)

    def _live_rows(
        self, store: StoreConnection, place: _Place, names: Sequence[Name]
    ) -> tuple[str, list[Row | None]]:
        """The first of the place's projects that has the view, and each key's first live row."""
        rows: list[Row | None] = [None] * len(names)
        answered, failure, expiry = [], None, self._expiry()
        for home in place.homes:
            if not (missing := [i for i, row in enumerate(rows) if row is None]):
                break
            try:
                found = store.read(home, place.view, [place.stored(names[i]) for i in missing])
            except Exception as error:
                failure = failure or error
                continue
            answered.append(home)
            for i, row in zip(missing, found, strict=True):
                # No store enforces the ttl, and Redis answers an unknown key with empty values.
                if row and row[COUNT].double_val and row[AS_OF].int64_val >= expiry:
                    rows[i] = row
        if failure and not answered:
            raise failure
        return (answered or place.homes)[0], rows

    def _expiry(self) -> float:
        return now() - self._settings.ttl_days * DAY

    @contextmanager
    def _connected(self) -> Iterator[StoreConnection]:
        store, self._open = self._open, None
        with guarded(self._project):
            if store is None or not store.is_current:
                store = connect(self._project, self._config)
            yield store
        self._open = store

"""A log's histories over time, and their point-in-time retrieval through Feast and DuckDB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from feast import FeatureStore, FeatureView, RepoConfig

from darwo.errors import StoreError
from darwo.feature_repo import views
from darwo.feature_repo.history import DAY, Histories, Keys, Observed, keys_of, now
from darwo.feature_repo.views import AS_OF, COUNT, LAST_SEEN, RESPONSE, TIMESTAMP
from darwo.ranking.aggregates import AGGREGATE_COUNT, AGGREGATE_NAMES
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Ints
from darwo.ranking.profile import HISTORY_SIZE, RESPONSE_SIZE
from darwo.settings.schema import Settings

BUCKETS = 64
"""The log is cut into this many spans of equally many impressions, whether it is hours or years."""

_ASKED_AT_ONCE = 20_000
"""Feast joins a row to all its key's earlier snapshots before it picks one. This bounds that."""


@contextmanager
def snapshots_of(observed: Observed, settings: Settings) -> Iterator["Snapshots"]:
    """In a folder and a Feast registry of their own, which no other training can disturb."""
    with TemporaryDirectory(prefix="darwo-") as folder:
        yield Snapshots(observed, settings, Path(folder))


class Snapshots:
    """A key has a row for each bucket with an impression of it, stamped just after the last.

    Timestamps are the log's, which may be years old. `as_of` shifts them so that the log ends
    now: online, a history is as old as it was at the log's end, and ages from here.
    """

    def __init__(self, observed: Observed, settings: Settings, folder: Path) -> None:
        self._settings = settings.features
        self._views = views.define(settings, folder).stored
        self.files = [views.file_of(view.name, folder) for view in self._views]
        order = np.argsort(observed.timestamp, kind="stable")
        times = observed.timestamp[order] if len(order) else np.zeros(1, np.int64)
        starts = times[np.linspace(0, len(times), BUCKETS, endpoint=False, dtype=np.int64)]
        self._edges = np.unique([*starts, times[-1] + 1])
        self.shift = now() - int(times[-1])
        buckets = [order[a:b] for a, b in pairwise(np.searchsorted(times, self._edges))]

        self.final = [
            (keys, self._write(view, file, keys, observed, buckets))
            for view, file, keys in zip(self._views, self.files, keys_of(observed), strict=True)
        ]
        """For each view, the histories at the log's end."""
        self._feast = FeatureStore(str(folder), _private_config(folder))
        self._feast.apply([*views.entities(), *self._views])

    def at(self, shown: Observed | Impressions) -> tuple[Floats, Floats]:
        """Each impression's seed and category history, from impressions strictly before it.

        A row is NaN where there is none, or it has expired.
        """
        assert shown.timestamp is not None
        seed, category = (
            self._retrieve(view, keys, shown.timestamp)
            for view, keys in zip(self._views, keys_of(shown), strict=True)
        )
        return seed, category

    def _write(
        self, view: FeatureView, file: Path, keys: Keys, observed: Observed, buckets: list[Ints]
    ) -> Histories:
        histories = Histories.empty(keys.size)
        schema = self._rows(view, keys, histories, np.empty(0, np.int64)).schema
        with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
            for bucket in buckets:
                rows = bucket[keys.of[bucket] >= 0]
                seen = (keys.of[rows], observed.timestamp[rows], observed.profile[rows])
                changed = histories.fold(*seen, self._settings.half_life_days)
                writer.write_table(self._rows(view, keys, histories, changed))
        return histories

    def _rows(self, view: FeatureView, keys: Keys, histories: Histories, chosen: Ints) -> pa.Table:
        mean, latest = histories.mean[chosen], histories.latest[chosen]
        offsets = np.arange(len(chosen) + 1, dtype=np.int32) * RESPONSE_SIZE
        return pa.table(
            {
                **_key_columns(view, keys, chosen),
                TIMESTAMP: pa.array(latest + 1, pa.timestamp("us", "UTC")),
                **{name: mean[:, i] for i, name in enumerate(AGGREGATE_NAMES)},
                RESPONSE: pa.ListArray.from_arrays(offsets, mean[:, AGGREGATE_COUNT:].ravel()),
                COUNT: histories.count[chosen],
                LAST_SEEN: latest,
                AS_OF: latest + self.shift,
            }
        )

    def _retrieve(self, view: FeatureView, keys: Keys, timestamp: Ints) -> Floats:
        # Impressions of one key in one bucket have the same history, so Feast is asked once.
        bucket = np.searchsorted(self._edges, timestamp, side="right") - 1
        askable = np.flatnonzero((keys.of >= 0) & (bucket >= 0))
        width = len(self._edges)
        asked, answer_of = np.unique((keys.of * width + bucket)[askable], return_inverse=True)
        answers = np.full((len(asked), HISTORY_SIZE), np.nan)
        for start in range(0, len(asked), _ASKED_AT_ONCE):
            part = slice(start, start + _ASKED_AT_ONCE)
            key, edge = np.divmod(asked[part], width)
            self._ask(view, _key_columns(view, keys, key), edge, answers[part])

        found = np.full((len(timestamp), HISTORY_SIZE), np.nan)
        found[askable] = answers[answer_of]
        found[:, -1] = (timestamp - found[:, -1]) / DAY
        found[found[:, -1] > self._settings.ttl_days] = np.nan
        return found

    def _ask(self, view: FeatureView, key: dict[str, pa.Array], edge: Ints, into: Floats) -> None:
        """Fills in the mean profile, the count and `last_seen`."""
        entity_rows = pa.table(key).to_pandas().assign(row=np.arange(len(edge)))
        entity_rows[TIMESTAMP] = pd.to_datetime(self._edges[edge], unit="us", utc=True)
        features = [f"{view.name}:{feature.name}" for feature in view.features]
        # Ibis makes deprecated calls to DuckDB, and Feast has turned such warnings on.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            table = self._feast.get_historical_features(entity_rows, features).to_arrow()
        if len(table) != len(edge):
            raise StoreError(
                f"Feast returned {len(table)} rows for {len(edge)}. Reinstall darwo, so that "
                "Feast and DuckDB have versions that it supports."
            )
        table = table.filter(table[COUNT].is_valid())
        response = table[RESPONSE].combine_chunks().flatten().to_numpy().reshape(-1, RESPONSE_SIZE)
        into[table["row"].to_numpy()] = np.column_stack(
            [*table.select(AGGREGATE_NAMES).columns, response, table[COUNT], table[LAST_SEEN]]
        )


def _key_columns(view: FeatureView, keys: Keys, chosen: Ints) -> dict[str, pa.Array]:
    columns = (column.take(chosen).cast(pa.string()) for column in keys.columns)
    return dict(zip(view.join_keys, columns, strict=True))


def _private_config(folder: Path) -> RepoConfig:
    return RepoConfig(
        project="darwo",
        provider="local",
        registry=str(folder / "registry.db"),
        offline_store={"type": "duckdb"},
        online_store=None,
        entity_key_serialization_version=3,
    )

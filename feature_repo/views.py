"""darwo's Feast objects. Every name has a prefix, since they may share a project with others."""

import inspect
from datetime import timedelta
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, cast

from feast import Entity, FeatureView, Field, FileSource, PushSource, RequestSource, ValueType
from feast.data_format import ParquetFormat
from feast.on_demand_feature_view import OnDemandFeatureView
from feast.types import Array, Float64, Int64, String

from darwo.feature_repo.config import feast_projects, read_config, view_names
from darwo.project import Project
from darwo.ranking.aggregates import AGGREGATE_NAMES
from darwo.settings.schema import Settings

FORMAT_TAG = "darwo.format"
"""On every object that darwo made."""
FORMAT_VERSION = 2

TIMESTAMP = "event_timestamp"
RESPONSE = "response"
COUNT = "impressions"
LAST_SEEN = "last_seen"
"""Microseconds since 1970. Feast's SQLite store keeps its own timestamp in local whole seconds."""
AS_OF = "as_of"
"""`last_seen`, shifted to the time from which the row ages online. See `Snapshots`."""

# Feast keeps one type for each join key in a project, so a plain `seed_item_id` of ours could
# break the reads of a team whose own is an integer.
SEED_KEYS = ("darwo_seed_item_id",)
CATEGORY_KEYS = ("darwo_marketplace", "darwo_category")

_TAGS = {FORMAT_TAG: str(FORMAT_VERSION)}


class Views(NamedTuple):
    seed: FeatureView
    category: FeatureView
    recall_set: OnDemandFeatureView

    @property
    def stored(self) -> tuple[FeatureView, FeatureView]:
        return self.seed, self.category


def entities(join_keys: tuple[str, ...] = SEED_KEYS + CATEGORY_KEYS) -> list[Entity]:
    return [Entity(name=key, value_type=ValueType.STRING, tags=_TAGS) for key in join_keys]


def define(settings: Settings, folder: Path, history_set: str = "") -> Views:
    """A set's views, with their Parquet files in this absolute folder."""
    seed, category, recall_set = view_names(settings, history_set)
    ttl = timedelta(days=settings.features.ttl_days)
    return Views(
        _history(seed, SEED_KEYS, ttl, folder),
        _history(category, CATEGORY_KEYS, ttl, folder),
        _recall_set(recall_set),
    )


def published(project: Project) -> list[FeatureView]:
    """The views of each named set that this folder published into its repository's project."""
    if feast_projects(project)[0] != read_config(project)["project"]:
        return []
    stem = f"{view_names(project.settings)[0]}_"
    names = sorted(file.stem.removeprefix(stem) for file in project.state.glob(f"{stem}*.parquet"))
    return [view for name in names for view in define(project.settings, project.state, name).stored]


def file_of(view_name: str, folder: Path) -> Path:
    return folder / f"{view_name}.parquet"


def _history(name: str, join_keys: tuple[str, ...], ttl: timedelta, folder: Path) -> FeatureView:
    snapshots = FileSource(
        name=f"{name}_snapshots",
        path=str(file_of(name, folder)),
        file_format=ParquetFormat(),
        timestamp_field=TIMESTAMP,
        tags=_TAGS,
    )
    return FeatureView(
        name=name,
        description="Recency-weighted means of the recall sets of earlier impressions.",
        entities=entities(join_keys),
        schema=[
            *(Field(name=key, dtype=String) for key in join_keys),
            *(Field(name=feature, dtype=Float64) for feature in (*AGGREGATE_NAMES, COUNT)),
            *(Field(name=feature, dtype=Int64) for feature in (LAST_SEEN, AS_OF)),
            Field(name=RESPONSE, dtype=Array(Float64)),
        ],
        source=PushSource(name=f"{name}_push", batch_source=snapshots, tags=_TAGS),
        ttl=ttl,
        tags=_TAGS,
    )


def _recall_set(name: str) -> OnDemandFeatureView:
    candidates = RequestSource(
        name=f"{name}_candidates",
        schema=[Field(name=field, dtype=Array(Float64)) for field in ("price", "ptr", "ad_rate")],
        tags=_TAGS,
    )
    return OnDemandFeatureView(
        name=name,
        description="The size, and the price, ptr and ad rate statistics, of one recall set.",
        sources=[candidates],
        schema=[Field(name=feature, dtype=Float64) for feature in AGGREGATE_NAMES],
        mode="python",
        udf=cast(FunctionType, summarise),
        udf_string=inspect.getsource(summarise),
        tags=_TAGS,
    )


def summarise(inputs: dict[str, Any]) -> dict[str, Any]:
    # Imported here, so that Feast can rebuild the function from its source rather than by dill.
    from darwo.ranking.aggregates import AGGREGATE_NAMES, aggregates

    rows = list(map(aggregates, inputs["price"], inputs["ptr"], inputs["ad_rate"]))
    return {name: [float(row[i]) for row in rows] for i, name in enumerate(AGGREGATE_NAMES)}

"""Looking into a project's Feast stores without changing them."""

from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
from feast import FeatureStore

from darwo.errors import InputError
from darwo.feature_repo import views
from darwo.feature_repo.config import (
    PATIENT_SECONDS,
    guarded,
    registry_file,
    repo_config,
    sqlite_file,
)
from darwo.feature_repo.online import Online
from darwo.project import Project


def check_stores(project: Project) -> None:
    """Raises if a team's servers do not answer, or darwo's definitions could not be applied."""
    config, file = repo_config(project, PATIENT_SECONDS), registry_file(project)
    if file is None or file.exists():  # Opening a missing one would create it.
        with guarded(project):
            feast = FeatureStore(str(project.root), config)
            refuse_to_overwrite(feast, views.define(project.settings, project.state))
    if config.online_store.type == "redis":  # Other stores have no table to read before `train`.
        Online(project).read([], [("", "")])


def newest_online_age(project: Project) -> float | None:
    """In days, of the category that the last training saw last. None if it is not live online."""
    view = views.define(project.settings, project.state).category
    offline = views.file_of(view.name, project.state)
    key = ("", "")
    if offline.exists():
        with guarded(project):
            rows = pq.read_table(offline, columns=[*views.CATEGORY_KEYS, views.AS_OF])
        for row in rows.filter(pc.equal(rows[views.AS_OF], pc.max(rows[views.AS_OF]))).to_pylist():
            key = (row[views.CATEGORY_KEYS[0]], row[views.CATEGORY_KEYS[1]])
    elif sqlite_file(project):
        return None
    _, (history,) = Online(project).read([], [key])
    return None if history is None else float(history[-1])


def refuse_to_overwrite(feast: FeatureStore, defined: views.Views) -> None:
    sources = [
        *(source for view in defined.stored for source in (view.batch_source, view.stream_source)),
        *defined.recall_set.source_request_sources.values(),
    ]
    ours = {one.name for one in (*defined, *views.entities(), *sources) if one}
    existing: list[Any] = [
        *feast.list_all_feature_views(),
        *feast.list_entities(),
        *feast.list_data_sources(),
    ]
    for other in existing:
        if other.name not in ours:
            continue
        if views.FORMAT_TAG not in other.tags:
            raise InputError(
                f"The Feast project {feast.project!r} has a {other.name!r} that darwo did not "
                "create. Set another model_name, or features.feast_project, in darwo.toml."
            )
        if int(other.tags[views.FORMAT_TAG]) > views.FORMAT_VERSION:
            raise InputError(f"A newer darwo wrote {other.name!r} in Feast. Upgrade darwo.")

"""Looking into a project's Feast stores without changing them."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
import requests
import sqlalchemy
from feast import FeatureStore

from darwo.errors import InputError, StoreError
from darwo.feature_repo import views
from darwo.feature_repo.config import (
    PATIENT_SECONDS,
    guarded,
    online_type,
    read_config,
    registry_file,
    repo_config,
    set_family,
    sqlite_file,
    view_names,
)
from darwo.feature_repo.online import Online
from darwo.project import Project

_POSTGRESQL_NAME = 63


def check_stores(project: Project) -> None:
    """Raises if a team's servers do not answer, or darwo's definitions could not be applied."""
    config = repo_config(project, PATIENT_SECONDS)
    longest = (
        f"{config.project}_{view_names(project.settings, set_family(project, None) + '99')[1]}"
    )
    if online_type(project) == "postgres" and len(longest) > _POSTGRESQL_NAME:
        raise InputError(
            f"PostgreSQL would cut table names such as {longest} short, and mix their rows. "
            "Set a shorter features.feast_project or model_name in darwo.toml."
        )
    with guarded(project):
        _check_registry(project, config.registry)
        if online_type(project) == "remote":
            address, certificate = config.online_store.path, config.online_store.cert
            requests.get(f"{address}/health", verify=certificate or True, timeout=PATIENT_SECONDS)
    if online_type(project) in ("redis", "postgres"):
        try:
            Online(project).read([], [("", "")])
        except StoreError as error:
            if "darwo train" not in str(error):  # It answered that it has no table yet.
                raise


def _check_registry(project: Project, registry: Any) -> None:
    """Feast writes to a registry when it opens one, so it gets a copy, or is not asked."""
    if (file := registry_file(project)) and file.exists():
        with TemporaryDirectory(prefix="darwo-") as folder:
            copy = read_config(project)["registry"] | {"path": shutil.copy(file, folder)}
            config = repo_config(project, PATIENT_SECONDS, registry=copy, online_store=None)
            defined = views.define(project.settings, project.state)
            refuse_to_overwrite(FeatureStore(folder, config), defined)
    elif registry.registry_type == "sql":
        url = sqlalchemy.make_url(registry.path)
        if url.get_backend_name() != "sqlite" or Path(url.database or "").is_file():
            sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect().close()


def newest_online_age(project: Project, history_set: str) -> float | None:
    """In days, of the category that a set's training saw last. None if it is not live online."""
    offline = offline_file(project, history_set)
    key = ("", "")
    if offline.exists():
        with guarded(project):
            rows = pq.read_table(offline, columns=[*views.CATEGORY_KEYS, views.AS_OF])
        for row in rows.filter(pc.equal(rows[views.AS_OF], pc.max(rows[views.AS_OF]))).to_pylist():
            key = (row[views.CATEGORY_KEYS[0]], row[views.CATEGORY_KEYS[1]])
    elif sqlite_file(project):
        return None
    _, (history,) = Online(project).read([], [key], history_set)
    return None if history is None else float(history[-1])


def offline_file(project: Project, history_set: str) -> Path:
    """Of a set's category histories. Only the folder that trained it has one."""
    view = views.define(project.settings, project.state, history_set).category
    return views.file_of(view.name, project.state)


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

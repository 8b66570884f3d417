"""Putting a training's snapshots into the project's Feast stores, as a guest."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feast import FeatureStore
from filelock import FileLock

from darwo.errors import InputError
from darwo.feature_repo import views
from darwo.feature_repo.config import guarded, read_config, repo_config, sqlite_file
from darwo.feature_repo.online import Online
from darwo.feature_repo.snapshots import Snapshots
from darwo.project import Project

TIMEOUT_SECONDS = 10.0


def publish(project: Project, snapshots: Snapshots) -> None:
    """Apply darwo's definitions, replace the offline files, and materialise.

    Stopped at any point, it leaves each file, and each key's online history, old or new.
    """
    defined = views.define(project.settings, project.state)
    with guarded(project), FileLock(project.state / "features.lock"):
        for view in defined[:2]:
            with _draft_of(views.file_of(view, project.state)) as draft:
                shutil.copyfile(views.file_of(view, snapshots.folder), draft)
        _create_sqlite(project)
        _apply(project, defined)
        Online(project, TIMEOUT_SECONDS).materialize(snapshots.final, snapshots.shift)


def _create_sqlite(project: Project) -> None:
    """With a write-ahead log, reads go on during a write. A team's existing file keeps its mode."""
    file = sqlite_file(project, read_config(project))
    if file and not file.exists():
        with _draft_of(file) as draft, closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")


def _apply(project: Project, defined: views.Views) -> None:
    with _registry_to_write(project) as registry:
        feast = FeatureStore(
            str(project.root), repo_config(project, TIMEOUT_SECONDS, registry=registry)
        )
        _refuse_to_overwrite(feast, defined)
        feast.apply([*views.entities(), *defined], partial=True)


@contextmanager
def _registry_to_write(project: Project) -> Iterator[dict[str, Any]]:
    """Feast rewrites a registry file in place, where a kill or a full disk would destroy it."""
    registry = read_config(project)["registry"]
    path = str(registry.get("path", ""))
    if registry.get("registry_type", "file") != "file" or "://" in path:
        yield registry
        return
    file = (project.root / path).resolve()
    with _draft_of(file) as draft:
        if file.exists():
            shutil.copy(file, draft)
        yield registry | {"path": str(draft)}


def _refuse_to_overwrite(feast: FeatureStore, defined: views.Views) -> None:
    sources = [
        *(source for view in defined[:2] for source in (view.batch_source, view.stream_source)),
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


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place once all went well."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".darwo-", dir=file.parent) as folder:
        yield Path(folder, file.name)
        Path(folder, file.name).replace(file)

"""Putting a training's snapshots into the project's Feast stores, as a guest."""

import shutil
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feast import FeatureStore
from filelock import FileLock

from darwo.feature_repo import views
from darwo.feature_repo.config import (
    PATIENT_SECONDS,
    guarded,
    read_config,
    registry_file,
    repo_config,
    sqlite_file,
)
from darwo.feature_repo.inspection import refuse_to_overwrite
from darwo.feature_repo.online import Online
from darwo.feature_repo.snapshots import Snapshots
from darwo.project import Project

_DRAFT = ".darwo-draft-"


def publish(project: Project, snapshots: Snapshots) -> None:
    """Apply darwo's definitions, replace the offline files, and materialise.

    Stopped at any point, it leaves each file, and each key's online history, old or new.
    """
    defined = views.define(project.settings, project.state)
    with guarded(project), FileLock(project.state / "features.lock"):
        for left_by_a_kill in project.state.glob(f"{_DRAFT}*"):
            shutil.rmtree(left_by_a_kill)
        for view in defined.stored:
            with _draft_of(views.file_of(view.name, project.state)) as draft:
                shutil.copyfile(views.file_of(view.name, snapshots.folder), draft)
        _create_sqlite(project)
        _apply(project, defined)
        Online(project, PATIENT_SECONDS).materialize(snapshots.final, snapshots.shift)


def _create_sqlite(project: Project) -> None:
    """With a write-ahead log, reads go on during a write. A team's existing file keeps its mode."""
    file = sqlite_file(project)
    if file and not file.exists():
        with _draft_of(file) as draft, closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")


def _apply(project: Project, defined: views.Views) -> None:
    with _registry_to_write(project) as registry:
        feast = FeatureStore(
            str(project.root), repo_config(project, PATIENT_SECONDS, registry=registry)
        )
        refuse_to_overwrite(feast, defined)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "On demand feature view is an experimental")
            feast.apply([*views.entities(), *defined], partial=True)
        if sqlite_file(project):
            # Feast never closes it, and only the last close folds the write-ahead log in.
            feast.provider.online_store._conn.close()  # type: ignore[attr-defined]


@contextmanager
def _registry_to_write(project: Project) -> Iterator[dict[str, Any]]:
    """Feast rewrites a registry file in place, where a kill or a full disk would destroy it."""
    registry, file = read_config(project)["registry"], registry_file(project)
    if file is None:
        yield registry
        return
    with _draft_of(file) as draft:
        if file.exists():
            shutil.copy(file, draft)
        yield registry | {"path": str(draft)}


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place once all went well."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_DRAFT, dir=file.parent) as folder:
        yield Path(folder, file.name)
        Path(folder, file.name).replace(file)

"""Putting a training's snapshots into the project's Feast stores, as a guest."""

import shutil
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from feast import FeatureStore, FeatureView
from filelock import FileLock

from darwo.errors import StoreError
from darwo.feature_repo import views
from darwo.feature_repo.config import (
    KEYED,
    PATIENT_SECONDS,
    feast_projects,
    guarded,
    is_shared,
    online_type,
    read_config,
    registry_file,
    repo_config,
    sqlite_file,
)
from darwo.feature_repo.inspection import check_stores, refuse_to_overwrite
from darwo.feature_repo.online import Online
from darwo.feature_repo.rows import Name
from darwo.feature_repo.snapshots import Snapshots
from darwo.project import Project

_DRAFT = ".darwo-draft-"


def rehearse(project: Project) -> None:
    """Raises, before the fit, if a team's stores would not take what is published after it."""
    check_stores(project)
    if online_type(project) == "remote":
        defined = views.define(project.settings, project.state)
        with _publishing(project), _registry(project) as feast:
            _apply(project, feast, defined)
        try:
            Online(project, PATIENT_SECONDS).try_writing(KEYED)
        except StoreError as error:
            raise StoreError(
                f"{error} The feature server must have the view {defined.seed.name}: add `from "
                "darwo.feature_repo.definitions import *` to its repository, and run `feast apply`."
            ) from None


def publish(project: Project, snapshots: Snapshots, history_set: str = "") -> None:
    """Replace one set's offline files and online rows, and apply its views. Others stay."""
    defined = views.define(project.settings, project.state, history_set)
    with _publishing(project):
        online = Online(project, PATIENT_SECONDS)
        _create_sqlite(project)
        if is_shared(project):
            _take_over(project, online)
        for view, file in zip(defined.stored, snapshots.files, strict=True):
            with _draft_of(views.file_of(view.name, project.state)) as draft:
                shutil.copyfile(file, draft)
        with _registry(project) as feast:
            reused = defined.seed.name in _names(feast) or bool(sqlite_file(project))
            _apply(project, feast, defined)
        online.materialize(snapshots.final, snapshots.shift, history_set, reused)


def _apply(project: Project, feast: FeatureStore, defined: views.Views) -> None:
    """Clients up to Feast 0.65 cannot open a registry with an on-demand view that needs darwo."""
    refuse_to_overwrite(feast, defined)
    on_demand = project.settings.features.on_demand_view or not is_shared(project)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "On demand feature view is an experimental")
        feast.apply([*views.entities(), *(defined if on_demand else defined.stored)], partial=True)


def _take_over(project: Project, online: Online) -> None:
    """Mend what format 1 left in a team's registry: the on-demand view, and unprotected rows."""
    defined = views.define(project.settings, project.state)
    own, *earlier = feast_projects(project)
    with _registry(project) as feast:
        registry = feast.registry
        for home in {one.name for one in registry.list_projects()} & {own, *earlier}:
            for view in registry.list_on_demand_feature_views(home, tags={views.FORMAT_TAG: "1"}):
                registry.delete_feature_view(view.name, home)
                for source in view.source_request_sources:
                    registry.delete_data_source(source, home)
        theirs = {view.name for home in earlier for view in registry.list_feature_views(home)}
        files = [views.file_of(view.name, project.state) for view in defined.stored]
        if defined.seed.name in theirs - _names(feast) and all(map(Path.exists, files)):
            online.adopt(list(map(_keys_in, files, defined.stored)))
            _apply(project, feast, defined)


def _keys_in(file: Path, view: FeatureView) -> list[Name]:
    keys = pq.read_table(file, columns=view.join_keys).group_by(view.join_keys).aggregate([])
    return list(zip(*keys.to_pydict().values(), strict=True))


def _names(feast: FeatureStore) -> set[str]:
    return {view.name for view in feast.list_feature_views()}


def _create_sqlite(project: Project) -> None:
    """With a write-ahead log, reads go on during a write. A team's existing file keeps its mode."""
    file = sqlite_file(project)
    if file and not file.exists():
        with _draft_of(file) as draft, closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")


@contextmanager
def _publishing(project: Project) -> Iterator[None]:
    with guarded(project), FileLock(project.state / "features.lock"):
        for left_by_a_kill in project.state.glob(f"{_DRAFT}*"):
            shutil.rmtree(left_by_a_kill)
        yield


@contextmanager
def _registry(project: Project) -> Iterator[FeatureStore]:
    """Feast rewrites a registry file in place, where a kill or a full disk would destroy it."""

    def opened(**moved: str) -> FeatureStore:
        registry = read_config(project)["registry"] | moved
        config = repo_config(project, PATIENT_SECONDS, registry=registry, online_store=None)
        return FeatureStore(str(project.root), config)

    if (file := registry_file(project)) is None:
        yield opened()
        return
    with _draft_of(file) as draft:
        if file.exists():
            shutil.copy(file, draft)
        yield opened(path=str(draft))


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place once all went well."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_DRAFT, dir=file.parent) as folder:
        yield Path(folder, file.name)
        Path(folder, file.name).replace(file)

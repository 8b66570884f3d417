"""What `darwo doctor` checks. None of its checks creates or changes anything."""

import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from darwo.errors import DarwoError, StoreError
from darwo.feature_repo.config import config_file, feast_projects, is_shared, online_type
from darwo.project import Project
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.registry.history_sets import has_own_histories
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.smoke_test import smoke_tested

Status = Literal["ok", "warning", "problem"]
Verdict = tuple[Status, str]

_ROOM_BYTES = 200 * 2**20


class Diagnosis(NamedTuple):
    check: str
    status: Status
    detail: str


def examine(project: Project) -> Iterator[Diagnosis]:
    doctor = _Doctor(project)
    yield _finding("folder", doctor.folder)
    yield (mlflow := _finding("mlflow", doctor.mlflow))
    if mlflow.status == "ok":
        yield _finding(CHAMPION, doctor.champion)
        if doctor.aliases.get(CHALLENGER) not in (None, doctor.aliases.get(CHAMPION)):
            yield _finding(CHALLENGER, doctor.challenger)
    yield (feast := _finding("feast", doctor.feast))
    if feast.status == "ok":
        yield _finding("online store", doctor.online_store)


def check_feast(project: Project) -> None:
    """Before a training: raises if it could not publish to a team's own Feast stores."""
    if is_shared(project):
        with warnings.catch_warnings():  # Importing Feast changes the filters.
            from darwo.feature_repo.publish import rehearse

            rehearse(project)


def _finding(name: str, check: Callable[[], Verdict]) -> Diagnosis:
    try:
        return Diagnosis(name, *check())
    except (DarwoError, OSError) as error:
        return Diagnosis(name, "problem", str(error))


class _Doctor:
    def __init__(self, project: Project) -> None:
        self._project, self._registry = project, Registry(project, look_only=True)
        self._needs_history = False
        self._history_set = ""
        self.aliases: dict[str, str] = {}

    def folder(self) -> Verdict:
        root, state = self._project.root, self._project.state
        if not root.is_dir():
            return "problem", f"{root} does not exist. Check --project, or run `darwo init`."
        folder = state if state.exists() else root
        if not os.access(folder, os.W_OK):
            return "warning", f"{folder} is read-only: it can serve, but not train or promote."
        if (free := shutil.disk_usage(folder).free) < _ROOM_BYTES:
            return "warning", f"The disk of {folder} has {free >> 20} MiB left. Make room to train."
        return "ok", str(root)

    def mlflow(self) -> Verdict:
        self.aliases = self._registry.aliases()
        tracking = self._registry.tracking
        tracking.find_experiment()
        return "ok", tracking.shown_uri if tracking.exists else "Embedded, and not yet created."

    def champion(self) -> Verdict:
        version = self._registry.resolve(CHAMPION)
        try:
            model = smoke_tested(self._registry, version)
        except StoreError as error:
            return "problem", f"{error} Or run `darwo rollback`."
        self._needs_history = WeightOnlyDecider(model).needs_history
        self._history_set = model.weight_only.history_set
        if self._needs_history and not has_own_histories(self._registry, version):
            return "warning", (
                f"Version {version} ({model.policy}) runs, but /weight reads a later training's "
                "histories. Promote a newer version, or raise features.rollback_depth."
            )
        return "ok", f"Version {version} ({model.policy}) loads and runs."

    def challenger(self) -> Verdict:
        model = smoke_tested(self._registry, self.aliases[CHALLENGER])
        if CHAMPION not in self.aliases:
            self._history_set = model.weight_only.history_set
        return "ok", f"Version {self.aliases[CHALLENGER]} ({model.policy}) loads and runs."

    def feast(self) -> Verdict:
        project = self._project
        if not is_shared(project):
            return "ok", "Embedded: DuckDB and SQLite."
        from darwo.feature_repo.inspection import check_stores

        check_stores(project)
        own, file = feast_projects(project)[0], config_file(project)
        return "ok", f"Project {own}, on the {online_type(project)} store of {file}."

    def online_store(self) -> Verdict:
        from darwo.feature_repo.inspection import newest_online_age, offline_file

        age = newest_online_age(self._project, self._history_set)
        if age is not None:
            return "ok", f"It answers, and its newest history is {age:.1f} days old."
        # A folder that only serves has no training of its own to look for.
        trained_here = offline_file(self._project, self._history_set).exists()
        return (
            "problem" if self._needs_history and trained_here else "warning",
            "It has no live history from a training in this folder, and without one /weight "
            "gives the fixed weight. Run `darwo train LOG`.",
        )

"""The project's MLflow runs. Only a client is used, never MLflow's global state."""

import os
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from darwo.errors import DarwoError, StoreError
from darwo.frameworks import cause_of, discreetly, redacted
from darwo.project import Project
from darwo.registry.embedded import Embedded

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

OWNER_TAG = "darwo.owned"
"""Marks the experiment and the registered model that darwo created. It leaves others alone."""

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


class Tracking:
    """Making one costs nothing. The first use of `client` creates the embedded database."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._embedded = Embedded(project.state)
        environment = {} if project.settings.embedded else os.environ
        self.uri = environment.get("MLFLOW_TRACKING_URI") or self._embedded.uri
        """May hold a password: show `shown_uri`."""
        self.registry_uri = environment.get("MLFLOW_REGISTRY_URI") or self.uri

    @property
    def shown_uri(self) -> str:
        return redacted(self.uri)

    @property
    def viewer(self) -> str:
        """The address of MLflow's pages, or the command that serves them."""
        uri = self.shown_uri
        return (
            uri if uri.startswith("http") else f"mlflow ui --backend-store-uri {shlex.quote(uri)}"
        )

    @property
    def exists(self) -> bool:
        """False when nothing was ever stored, so that reading need not create anything."""
        embedded = self._embedded
        return {self.uri, self.registry_uri} != {embedded.uri} or embedded.database.exists()

    def embedded_registry(self) -> Embedded | None:
        """The project's own database, if it exists and is the registry. Call inside `guarded()`."""
        if self.registry_uri != self._embedded.uri or not self._embedded.database.exists():
            return None
        self._embedded.open()
        return self._embedded

    @cached_property
    def client(self) -> "MlflowClient":
        """Make its calls inside `guarded()`."""
        with self.guarded():
            from mlflow import MlflowClient

            for uri in {self.uri, self.registry_uri}:
                if uri == self._embedded.uri:
                    self._embedded.open()
                elif urlsplit(uri).scheme.partition("+")[0] in _DATABASES:
                    _check_database(uri)
            return MlflowClient(self.uri, self.registry_uri)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns a failure of MLflow or of its many drivers into a StoreError with no password."""
        try:
            with discreetly():
                yield
        except DarwoError:
            raise
        except Exception as error:
            remedy = (
                f"Check that {self.project.state} is writable and that its disk has room"
                if self.uri == self.registry_uri == self._embedded.uri
                else "Check that it is running, and MLFLOW_TRACKING_URI and its credentials"
            )
            where = " and ".join(map(redacted, dict.fromkeys([self.uri, self.registry_uri])))
            raise StoreError(f"MLflow at {where} failed: {cause_of(error)}. {remedy}.") from None

    @cached_property
    def experiment_id(self) -> str:
        """Of darwo's own experiment, which is created if need be."""
        with self.guarded():
            return self.find_experiment() or self._create_experiment()

    def find_experiment(self) -> str | None:
        """The id of darwo's own experiment, if there is one yet. Creates nothing."""
        if not self.exists:
            return None
        with self.guarded():
            found = map(self.client.get_experiment_by_name, self._experiment_names())
            ours = next((one for one in found if one and OWNER_TAG in one.tags), None)
        if ours and ours.lifecycle_stage == "deleted":
            raise StoreError(
                f"The MLflow experiment {ours.name!r} was deleted. Restore it with "
                f"`mlflow experiments restore -x {ours.experiment_id}`, or change model_name."
            )
        return ours.experiment_id if ours else None

    @contextmanager
    def run(
        self,
        name: str,
        parent: "Run | str | None" = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Iterator["Run"]:
        """A new run, which ends as finished, failed or killed."""
        tags = dict(tags or {})
        if parent:
            tags["mlflow.parentRunId"] = parent if isinstance(parent, str) else parent.id
        with self.guarded():
            created = self.client.create_run(self.experiment_id, run_name=name, tags=tags)
        run = Run(self, created.info.run_id)
        try:
            run.log(params=params)
            yield run
        except BaseException as error:
            with suppress(DarwoError):
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        run.end("FINISHED")

    def artifacts_at(self, uri: str) -> "ArtifactRepository":
        """Not through the client, whose cache by run id would confuse a project with its copy."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        if self.uri == self._embedded.uri:
            uri = self._embedded.located(uri)
        return get_artifact_repository(uri, self.uri, self.registry_uri)

    def _experiment_names(self) -> tuple[str, str]:
        """The second serves where somebody else has the first."""
        name = self.project.settings.model_name
        return name, f"{name} (darwo)"

    def _create_experiment(self) -> str:
        from mlflow.exceptions import MlflowException

        location = f"{self._embedded.artifacts}/runs" if self.uri == self._embedded.uri else None
        for name in self._experiment_names():
            try:
                return self.client.create_experiment(name, location, {OWNER_TAG: "true"})
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
                if created_meanwhile := self.find_experiment():
                    return created_meanwhile
        raise StoreError(
            f"The MLflow experiments {self._experiment_names()} belong to somebody else. "
            "Set another model_name in darwo.toml."
        )


@dataclass(frozen=True)
class Run:
    tracking: Tracking
    id: str

    def log(
        self, params: Mapping[str, Any] | None = None, metrics: Mapping[str, float] | None = None
    ) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        with self.tracking.guarded():
            self.tracking.client.log_batch(
                self.id,
                [Metric(name, float(value), now, 0) for name, value in (metrics or {}).items()],
                [Param(name, str(value)) for name, value in (params or {}).items()],
                synchronous=True,
            )

    def log_file(self, path: Path, folder: str | None = None) -> None:
        with self.tracking.guarded():
            self.artifacts().log_artifact(str(path), folder)

    def end(self, status: str) -> None:
        with self.tracking.guarded():
            self.tracking.client.set_terminated(self.id, status)

    def artifacts(self) -> "ArtifactRepository":
        """Make its calls inside `tracking.guarded()`."""
        return self.tracking.artifacts_at(self.tracking.client.get_run(self.id).info.artifact_uri)


def _check_database(uri: str) -> None:
    """MLflow would retry a dead database for 100 s, and migrate a team's older one in place."""
    import sqlalchemy
    from mlflow.store.db import utils

    if uri.startswith("sqlite") and not Path(sqlalchemy.make_url(uri).database or "").is_file():
        return
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise StoreError(
            f"MLflow at {redacted(uri)} needs a database driver: install {error.name}."
        ) from None
    if utils._has_mlflow_tables(engine):
        utils._verify_schema(engine)

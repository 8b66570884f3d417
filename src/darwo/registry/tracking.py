"""The project's MLflow runs. Only a client is used, never MLflow's global state."""

import os
import shlex
import time
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from darwo.errors import DarwoError, StoreError
from darwo.frameworks import cause_of, discreetly, redacted
from darwo.project import Project
from darwo.registry.artifacts import OwnArtifacts, ServedArtifacts
from darwo.registry.embedded import Embedded

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

OWNER_TAG = "darwo.owned"
"""Marks the experiment and the registered model that darwo created. It leaves others alone."""
UNSEEN = ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED")
"""A server with access control refuses a question about what does not exist yet."""


class Tracking:
    """Making one costs nothing. The first use of `client` creates the embedded database.

    With `look_only`, reading through it changes no store, not even by a migration.
    """

    def __init__(self, project: Project, look_only: bool = False) -> None:
        self.project, self._look_only = project, look_only
        own = Embedded(project.state, project.settings.model_name, look_only)
        environment = {} if project.settings.embedded else os.environ
        self.uri = environment.get("MLFLOW_TRACKING_URI") or own.uri
        """May hold a password: show `shown_uri`."""
        self.registry_uri = environment.get("MLFLOW_REGISTRY_URI") or self.uri
        self._own = own if self.uri == own.uri else None
        self.embedded = self._own if self.registry_uri == own.uri else None
        """The project's own stores, if they hold both the runs and the model."""
        self._depth = 0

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
        if self.embedded:
            return self.embedded.database.exists()
        return not self._look_only or self._servers_are_filled

    @cached_property
    def client(self) -> "MlflowClient":
        """Make its calls inside `guarded()`."""
        with self.guarded():
            own = self._own.client if self._own else None
            if own and self.embedded:
                return own
            from mlflow import MlflowClient

            self._servers_are_filled  # noqa: B018 - It raises at once where MLflow would wait.
            return MlflowClient(own.tracking_uri if own else self.uri, self.registry_uri)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Loads the embedded MLflow beside the work inside, which must not use it or import.

        A failure is left for the first real use to report.
        """
        # Neither the environment nor the warning filters are safe to change from two threads.
        with discreetly(), warnings.catch_warnings(), ThreadPoolExecutor(1) as beside:
            if self.embedded:
                beside.submit(lambda: self.client)
            yield

    @cached_property
    def _servers_are_filled(self) -> bool:
        with self.guarded():
            from darwo.registry.servers import check_server

            theirs = {self.registry_uri} if self._own else {self.uri, self.registry_uri}
            return all(list(map(check_server, theirs)))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns a failure of MLflow or of its many drivers into a StoreError with no password."""
        try:
            with discreetly(), self._then_indexed():
                yield
        except DarwoError:
            raise
        except Exception as error:
            if isinstance(error, ImportError):
                remedy = "Install what it lacks. An older MLflow needs 'sqlalchemy<2.1'"
            elif self.embedded:
                remedy = f"Check that {self.project.state} is writable and that its disk has room"
            elif getattr(error, "error_code", None) == "PERMISSION_DENIED":
                remedy = "Ask its administrator for the right to edit darwo's model and experiment"
            else:
                remedy = "Check that it is running, and MLFLOW_TRACKING_URI and its credentials"
            where = " and ".join(map(redacted, dict.fromkeys([self.uri, self.registry_uri])))
            raise StoreError(f"MLflow at {where} failed: {cause_of(error)}. {remedy}.") from None

    @contextmanager
    def _then_indexed(self) -> Iterator[None]:
        """When the outermost of these ends, the next command can do without importing MLflow."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if self.embedded and not self._depth:
            with suppress(Exception), discreetly():  # Without an index, MLflow itself is asked.
                self.embedded.refresh_index()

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
            found = map(self._experiment_named, self._experiment_names())
            ours = next((one for one in found if one and OWNER_TAG in one.tags), None)
        if ours and ours.lifecycle_stage == "deleted":
            raise StoreError(
                f"The MLflow experiment {ours.name!r} was deleted. Restore it with "
                f"`mlflow experiments restore -x {ours.experiment_id}`, or set experiment_name."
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
        with self._then_indexed():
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

    def own_folder(self, artifact_uri: str) -> Path | None:
        """The artifact's path, if it is in the project's folder."""
        return self._own.folder(artifact_uri) if self._own else None

    def _experiment_named(self, name: str) -> "Experiment | None":
        with allowing(*UNSEEN):
            return self.client.get_experiment_by_name(name)
        return None

    def _experiment_names(self) -> tuple[str, str]:
        """The second serves where somebody else has the first."""
        settings = self.project.settings
        name = settings.experiment_name or settings.model_name
        return name, f"{name} (darwo)"

    def _create_experiment(self) -> str:
        from mlflow.exceptions import MlflowException

        location = f"{self._own.artifacts}/runs" if self._own else None
        for name in self._experiment_names():
            try:
                return self.client.create_experiment(name, location, {OWNER_TAG: "true"})
            except MlflowException as error:
                if not (
                    error.error_code == "RESOURCE_ALREADY_EXISTS" or self._experiment_named(name)
                ):
                    raise
                if created_meanwhile := self.find_experiment():
                    return created_meanwhile
        raise StoreError(
            f"The MLflow experiments {self._experiment_names()} belong to somebody else. "
            "Set experiment_name in darwo.toml."
        )


@dataclass(frozen=True)
class Run:
    tracking: Tracking
    id: str

    def log(
        self, params: Mapping[str, Any] | None = None, metrics: Mapping[str, float] | None = None
    ) -> None:
        now = int(time.time() * 1000)
        with self.tracking.guarded():
            from mlflow.entities import Metric, Param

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

    def artifacts(self) -> OwnArtifacts | ServedArtifacts:
        """Make its calls inside `tracking.guarded()`."""
        uri = self.tracking.client.get_run(self.id).info.artifact_uri
        own = self.tracking.own_folder(uri)
        return OwnArtifacts(own) if own else ServedArtifacts(self.tracking.client, self.id, uri)


@contextmanager
def allowing(*error_codes: str) -> Iterator[None]:
    """Suppresses MLflow's errors with these codes."""
    try:
        yield
    except Exception as error:
        if getattr(error, "error_code", None) not in error_codes:
            raise

"""The registered model: its versions, and the aliases that say which one serves."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from darwo.errors import InputError
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry import stored
from darwo.registry.embedded import ModelRecord, VersionRecord
from darwo.registry.stored import BrokenModelError
from darwo.registry.tracking import OWNER_TAG, Run, Tracking

if TYPE_CHECKING:
    from darwo.ranking.impressions import Impressions

CHAMPION = "champion"
CHALLENGER = "challenger"

TRAINED_TAG = "darwo.trained"
"""On a steered version: the trained one that it descends from, whose holdout it shares."""
HISTORY_SET_TAG = "darwo.history_set"
HOLD_TAG = "darwo.hold."

_EARLIER_TAG = "darwo.earlier_champions"
_EVALUATION_TAG = "darwo.evaluation"
_GATE_TAG = "darwo.passed_gate"
_REMEMBERED_CHAMPIONS = 100
_REMEDIES = {CHAMPION: "Run `darwo train LOG`, then `darwo promote`."}

Record = TypeVar("Record", bound=msgspec.Struct)


class Registry:
    """Versions are text. Reading creates nothing."""

    def __init__(self, project: Project) -> None:
        self.tracking = Tracking(project)
        self.name = project.settings.model_name

    def aliases(self) -> dict[str, str]:
        """The version of each alias, from one request."""
        registered = self._registered()
        return registered.aliases if registered else {}

    def resolve(self, alias_or_version: str | int) -> str:
        wanted = str(alias_or_version).strip().removeprefix("@")
        aliases = self.aliases()
        if wanted in aliases:
            return aliases[wanted]
        is_number = wanted.isascii() and wanted.isdigit() and len(wanted) < 10
        if is_number and self._find(str(int(wanted))):
            return str(int(wanted))
        known = ", ".join(f"{alias} (version {version})" for alias, version in aliases.items())
        remedy = f"It has {known}." if known else "Run `darwo train LOG`."
        raise InputError(
            f"The model {self.name!r} at {self.tracking.shown_uri} has no "
            f"{'version ' if is_number else ''}{wanted}. {_REMEDIES.get(wanted, remedy)}"
        )

    def load(self, version: str) -> Model:
        """Raises BrokenModelError if the version is at fault, and StoreError if MLflow is."""
        with self.tracking.guarded():
            embedded = self.tracking.embedded_registry()
            if embedded and (own := embedded.folder(self._version(version).source)):
                return _read(version, own)
        with TemporaryDirectory() as folder:
            return self.download(version, Path(folder))

    def download(self, version: str, folder: Path) -> Model:
        """Copy the version's MLflow files into this empty folder."""
        self._version(version)
        with self.tracking.guarded(), _allowing("RESOURCE_DOES_NOT_EXIST"):
            location = self.tracking.client.get_model_version_download_uri(self.name, version)
            self.tracking.artifacts_at(location).download_artifacts("", str(folder))
        return _read(version, folder)

    def holdout(self, version: str) -> "Impressions":
        """A bounded sample of the impressions that judged the version, unfiltered."""
        from darwo.registry.holdout import FILE_NAME, read_holdout

        found = self._version(version)
        if (trained := found.tags.get(TRAINED_TAG, version)) != version:
            if not (ancestor := self._find(trained)):
                raise BrokenModelError(f"Version {trained}, which has them, was deleted.")
            found = ancestor
        if not (run_id := found.run_id):
            raise BrokenModelError(f"Version {version} has no run, so no held-out impressions.")
        with TemporaryDirectory() as folder, self.tracking.guarded():
            artifacts = Run(self.tracking, run_id).artifacts()
            if FILE_NAME in [file.path for file in artifacts.list_artifacts("")]:
                artifacts.download_artifacts(FILE_NAME, folder)
            return read_holdout(Path(folder, FILE_NAME))

    def evaluation(self, version: str, kind: type[Record]) -> Record | None:
        """What was registered with the version, unless that is missing or not all numbers."""
        with suppress(KeyError, msgspec.DecodeError):
            return msgspec.json.decode(self._version(version).tags[_EVALUATION_TAG], type=kind)
        return None

    def summary(self, version: str) -> dict[str, Any]:
        """What the registry itself records, which needs none of the version's files."""
        found = self._version(version)
        created = datetime.fromtimestamp(found.created_ms // 1000, UTC)
        return {
            "policy": found.tags.get("policy", ""),
            "created": created.isoformat(),
            "run_id": found.run_id,
            "evaluation": json.loads(found.tags.get(_EVALUATION_TAG, "{}")),
            "passed_gate": json.loads(found.tags.get(_GATE_TAG, "null")),
        }

    def register(
        self,
        model: Model,
        run: Run,
        holdout: "Impressions | None",
        evaluation: msgspec.Struct,
        passed_gate: bool | None = None,
        tags: Mapping[str, str] | None = None,
        alias: str | None = CHALLENGER,
    ) -> str:
        """A new version, which joins its run's name, and takes the alias once it is whole."""
        from darwo.registry.holdout import FILE_NAME, write_holdout

        client = self.tracking.client
        tags = {
            **(tags or {}),
            "policy": model.policy,
            HISTORY_SET_TAG: model.weight_only.history_set,
            _EVALUATION_TAG: msgspec.json.encode(evaluation).decode(),
            _GATE_TAG: json.dumps(passed_gate),
        }
        with self.tracking.guarded(), TemporaryDirectory() as scratch:
            files = Path(scratch)
            self._claim_name()
            stored.write_model(files / "model", model, self.tracking.project.settings)
            if holdout is not None:
                write_holdout(files / FILE_NAME, holdout)
            artifacts = run.artifacts()
            artifacts.log_artifacts(scratch)
            info = client.get_run(run.id).info
            source = f"{info.artifact_uri}/model"
            version = str(client.create_model_version(self.name, source, run.id, tags).version)
            (files / stored.VERSION_FILE).write_text(version, "utf-8")
            artifacts.log_artifact(str(files / stored.VERSION_FILE), f"model/{stored.DATA}")
            client.update_run(run.id, name=f"{info.run_name} v{version}")
        if alias:
            self.set_alias(alias, version)
        return version

    def tags(self) -> Mapping[str, str]:
        """The registered model's tags."""
        registered = self._registered()
        return registered.tags if registered else {}

    def set_tag(self, key: str, value: str) -> None:
        self._set(self.tracking.client.set_registered_model_tag, key, value)

    def hold(self, reason: str, versions: Iterable[str]) -> None:
        """Keep these versions' histories as an alias would, until the next call for this reason."""
        self.set_tag(HOLD_TAG + reason, json.dumps(list(versions)))

    def version_tags(self, version: str) -> Mapping[str, str]:
        return self._version(version).tags

    def set_version_tag(self, version: str, key: str, value: str) -> None:
        with self.tracking.guarded():
            self.tracking.client.set_model_version_tag(self.name, version, key, value)

    def earlier_champions(self) -> list[str]:
        """The versions that rollbacks would restore, the next one first."""
        registered = self._registered()
        if not registered:
            return []
        earlier: list[str] = json.loads(registered.tags.get(_EARLIER_TAG, "[]"))
        champion = registered.aliases.get(CHAMPION)
        # The list and the alias are two writes. A crash between them leaves the champion listed.
        while earlier and (earlier[0] == champion or not self._find(earlier[0])):
            del earlier[0]
        return earlier

    def crown(self, version: str) -> None:
        """Make the version champion, and remember the one that it replaces."""
        if replaced := self.aliases().get(CHAMPION):
            self._remember([replaced, *self.earlier_champions()])
        self.set_alias(CHAMPION, version)

    def restore(self, version: str) -> None:
        """Make an earlier champion the champion again, and forget those that came after it."""
        earlier = self.earlier_champions()
        self.set_alias(CHAMPION, version)
        self._remember(earlier[earlier.index(version) + 1 :])

    def set_alias(self, alias: str, version: str) -> None:
        self._set(self.tracking.client.set_registered_model_alias, alias, version)

    def _remember(self, earlier: list[str]) -> None:
        listed = json.dumps(earlier[:_REMEMBERED_CHAMPIONS])
        self.set_tag(_EARLIER_TAG, listed)

    def _set(self, setter: Callable[[str, str, str], None], key: str, value: str) -> None:
        from mlflow.exceptions import MlflowException

        with self.tracking.guarded():
            try:
                setter(self.name, key, value)
            except MlflowException:
                # MLflow looks and then inserts, so two who create the same key at once collide.
                setter(self.name, key, value)

    def _claim_name(self) -> None:
        if not self._registered():
            with _allowing("RESOURCE_ALREADY_EXISTS"):
                self.tracking.client.create_registered_model(
                    self.name, {OWNER_TAG: "true"}, "Picks each impression's ad revenue weight."
                )
            self._registered()  # Whoever got there first may not be darwo.

    def _registered(self) -> ModelRecord | None:
        found = None
        with self.tracking.guarded(), _allowing("RESOURCE_DOES_NOT_EXIST"):
            if embedded := self.tracking.embedded_registry():
                found = embedded.model(self.name)
            elif self.tracking.exists:
                model = self.tracking.client.get_registered_model(self.name)
                found = ModelRecord({a: str(v) for a, v in model.aliases.items()}, model.tags)
        if found and OWNER_TAG not in found.tags:
            raise InputError(
                f"MLflow already has a model {self.name!r} that darwo did not create, and darwo "
                "will not touch it. Set another model_name in darwo.toml."
            )
        return found

    def _find(self, version: str) -> VersionRecord | None:
        with self.tracking.guarded(), _allowing("RESOURCE_DOES_NOT_EXIST"):
            if embedded := self.tracking.embedded_registry():
                return embedded.version(self.name, version)
            if self.tracking.exists:
                one = self.tracking.client.get_model_version(self.name, version)
                return VersionRecord(one.creation_timestamp, one.run_id, one.source or "", one.tags)
        return None

    def _version(self, version: str) -> VersionRecord:
        if found := self._find(version):
            return found
        raise InputError(f"The model {self.name!r} has no version {version}. See `darwo status`.")


@contextmanager
def _allowing(error_code: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if getattr(error, "error_code", None) != error_code:
            raise


def _read(version: str, folder: Path) -> Model:
    try:
        return stored.read_model(folder)
    except BrokenModelError as error:
        raise BrokenModelError(f"Version {version} does not load. {error}") from None

"""The registered model: its versions, and the aliases that say which one serves."""

import filecmp
import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from darwo.errors import InputError
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry import stored
from darwo.registry.artifacts import OwnArtifacts
from darwo.registry.model_code import ARCHIVE
from darwo.registry.records import ModelRecord, VersionRecord
from darwo.registry.stored import BrokenModelError
from darwo.registry.tracking import OWNER_TAG, UNSEEN, Run, Tracking, allowing

if TYPE_CHECKING:
    from darwo.ranking.impressions import Impressions
    from darwo.registry.embedded import Index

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

    def __init__(self, project: Project, look_only: bool = False) -> None:
        self.tracking = Tracking(project, look_only)
        self.name = project.settings.model_name

    def aliases(self) -> dict[str, str]:
        """The version of each alias, from one request."""
        registered = self._registered()
        return registered.aliases if registered else {}

    def has(self, version: str) -> bool:
        return self._find(version) is not None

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
        if not (self.tracking.embedded or self._registered()):
            remedy = f"{_REMEDIES[CHAMPION]} If it exists, ask for the right to read it."
        else:
            remedy = _REMEDIES.get(wanted, remedy)
        raise InputError(
            f"The model {self.name!r} at {self.tracking.shown_uri} has no "
            f"{'version ' if is_number else ''}{wanted}. {remedy}"
        )

    def load(self, version: str) -> Model:
        """Raises BrokenModelError if the version is at fault, and StoreError if MLflow is."""
        if own := self.tracking.own_folder(self.record(version).source):
            return _read(version, own)
        with TemporaryDirectory() as folder:
            return self.download(version, Path(folder))

    def download(self, version: str, folder: Path) -> Model:
        """Copy the version's MLflow files into this empty folder."""
        own = self.tracking.own_folder(self.record(version).source)
        with self.tracking.guarded(), allowing("RESOURCE_DOES_NOT_EXIST"):
            if own is None:
                self._fetch(version, folder)
            elif own.is_dir():
                OwnArtifacts(own).download_artifacts("", str(folder))
        return _read(version, folder)

    def holdout(self, version: str) -> "Impressions":
        """A bounded sample of the impressions that judged the version, unfiltered."""
        from darwo.registry.holdout import FILE_NAME, read_holdout

        found = self.record(version)
        if (trained := found.tags.get(TRAINED_TAG, version)) != version:
            if not (ancestor := self._find(trained)):
                raise BrokenModelError(f"Version {trained}, which has them, was deleted.")
            found = ancestor
        if not (run_id := found.run_id):
            raise BrokenModelError(f"Version {version} has no run, so no held-out impressions.")
        if own := self.tracking.own_folder(found.source):
            return read_holdout(own.with_name(FILE_NAME))
        with TemporaryDirectory() as folder, self.tracking.guarded():
            artifacts = Run(self.tracking, run_id).artifacts()
            if FILE_NAME in [file.path for file in artifacts.list_artifacts()]:
                artifacts.download_artifacts(FILE_NAME, folder)
            return read_holdout(Path(folder, FILE_NAME))

    def evaluation(self, version: str, kind: type[Record]) -> Record | None:
        """What was registered with the version, unless that is missing or not all numbers."""
        with suppress(KeyError, msgspec.DecodeError):
            return msgspec.json.decode(self.record(version).tags[_EVALUATION_TAG], type=kind)
        return None

    def summary(self, version: str) -> dict[str, Any]:
        """What the registry itself records, which needs none of the version's files."""
        found = self.record(version)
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
            self.create()
            stored.write_model(files / "model", model, self.tracking.project.settings)
            if holdout is not None:
                write_holdout(files / FILE_NAME, holdout)
            artifacts = run.artifacts()
            artifacts.log_artifacts(scratch)
            source = f"{artifacts.uri}/model"
            version = str(client.create_model_version(self.name, source, run.id, tags).version)
            (files / stored.VERSION_FILE).write_text(version, "utf-8")
            artifacts.log_artifact(str(files / stored.VERSION_FILE), f"model/{stored.DATA}")
            client.update_run(run.id, name=f"{client.get_run(run.id).info.run_name} v{version}")
            self._share_code(source, version)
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
        return self.record(version).tags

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
        with self.tracking.guarded():
            from mlflow.exceptions import MlflowException

            try:
                setter(self.name, key, value)
            except MlflowException:
                # MLflow looks and then inserts, so two who create the same key at once collide.
                setter(self.name, key, value)

    def create(self) -> None:
        """Create the registered model, unless it exists."""
        if not self._registered():
            with self.tracking.guarded(), allowing("RESOURCE_ALREADY_EXISTS"):
                self.tracking.client.create_registered_model(
                    self.name, {OWNER_TAG: "true"}, "Picks each impression's ad revenue weight."
                )
            if not self._registered():  # This also raises if whoever was first is not darwo.
                raise InputError(
                    f"MLflow has a model {self.name!r} that you may not read. Ask its "
                    "administrator for access, or set another model_name in darwo.toml."
                )

    def _fetch(self, version: str, folder: Path) -> None:
        from mlflow.artifacts import download_artifacts, list_artifacts

        location = self.tracking.client.get_model_version_download_uri(self.name, version)
        # Downloading what is gone fails as an outage does, and callers must tell the two apart.
        if list_artifacts(location, tracking_uri=self.tracking.uri):
            with TemporaryDirectory() as scratch:
                got = download_artifacts(location, dst_path=scratch, tracking_uri=self.tracking.uri)
                shutil.copytree(got, folder, dirs_exist_ok=True)

    def _share_code(self, source: str, version: str) -> None:
        """In the project's folder, versions with the same code keep one copy of it."""
        previous = self._find(str(int(version) - 1))
        own, earlier = map(self.tracking.own_folder, (source, previous.source if previous else ""))
        with suppress(OSError):
            if own and earlier and filecmp.cmp(own / ARCHIVE, earlier / ARCHIVE, shallow=False):
                (link := own / f"{ARCHIVE}.link").hardlink_to(earlier / ARCHIVE)
                link.replace(own / ARCHIVE)

    def _index(self) -> "Index | None":
        return self.tracking.embedded.index() if self.tracking.embedded else None

    def _registered(self) -> ModelRecord | None:
        found = None
        with self.tracking.guarded(), allowing(*UNSEEN):
            if index := self._index():
                found = index.model
            elif self.tracking.exists:
                found = ModelRecord.of(self.tracking.client.get_registered_model(self.name))
        if found and OWNER_TAG not in found.tags:
            raise InputError(
                f"MLflow already has a model {self.name!r} that darwo did not create, and darwo "
                "will not touch it. Set another model_name in darwo.toml."
            )
        return found

    def _find(self, version: str) -> VersionRecord | None:
        with self.tracking.guarded(), allowing("RESOURCE_DOES_NOT_EXIST"):
            index, version = self._index(), str(version)
            if not (version.isascii() and version.isdigit()):
                return None
            if index and (version in index.versions or int(version) >= index.complete_from):
                return index.versions.get(version)
            if self.tracking.exists:
                return VersionRecord.of(self.tracking.client.get_model_version(self.name, version))
        return None

    def record(self, version: str) -> VersionRecord:
        if found := self._find(version):
            return found
        raise InputError(f"The model {self.name!r} has no version {version}. See `darwo status`.")


def _read(version: str, folder: Path) -> Model:
    try:
        return stored.read_model(folder)
    except BrokenModelError as error:
        raise BrokenModelError(f"Version {version} does not load. {error}") from None

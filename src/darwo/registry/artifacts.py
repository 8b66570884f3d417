"""A run's files, with the calls of MLflow's client. Make them inside `Tracking.guarded()`."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mlflow import MlflowClient


class StoredFile(NamedTuple):
    path: str
    file_size: int | None


@dataclass(frozen=True)
class ServedArtifacts:
    """Wherever a team's MLflow keeps them."""

    client: "MlflowClient"
    run_id: str
    uri: str

    def log_artifact(self, file: str, folder: str | None = None) -> None:
        self.client.log_artifact(self.run_id, file, folder)

    def log_artifacts(self, folder: str) -> None:
        self.client.log_artifacts(self.run_id, folder)

    def list_artifacts(self) -> list[StoredFile]:
        found = self.client.list_artifacts(self.run_id)
        return [StoredFile(file.path, file.file_size) for file in found]

    def download_artifacts(self, path: str, into: str) -> str:
        return self.client.download_artifacts(self.run_id, path, into)


@dataclass(frozen=True)
class OwnArtifacts:
    """In the project's folder, though in a copy of it MLflow has the original's path."""

    root: Path

    @property
    def uri(self) -> str:
        return self.root.as_uri()

    def log_artifact(self, file: str, folder: str | None = None) -> None:
        _copy(Path(file), self.root / (folder or "") / Path(file).name)

    def log_artifacts(self, folder: str) -> None:
        _copy(Path(folder), self.root)

    def list_artifacts(self) -> list[StoredFile]:
        return [StoredFile(file.name, file.stat().st_size) for file in sorted(self.root.glob("*"))]

    def download_artifacts(self, path: str, into: str) -> str:
        _copy(self.root / path, Path(into, path))
        return str(Path(into, path))


def _copy(source: Path, target: Path) -> None:
    """Without permissions, which would keep a temporary folder's privacy or a read-only mode."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for inner in source.iterdir():
            _copy(inner, target / inner.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)

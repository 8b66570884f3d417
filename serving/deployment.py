"""What a worker is handed: a routing table and settings, from `serve` or in a bento."""

import os
from pathlib import Path

import msgspec

from darwo.project import Project
from darwo.settings.schema import Settings

FOLDER_VARIABLE = "DARWO_DEPLOYMENT"
ROUTING_FILE = "lineup.json"
SETTINGS = "settings.json"


def write_settings(folder: Path, project: Project) -> None:
    """Only those that a worker needs: the others may hold credentials."""
    needed = {"embedded", "features", "model_name", "serving"}
    settings = project.settings.model_dump(mode="json", include=needed)
    if log := decision_log(project):
        settings["serving"]["decision_log"] = str(log)  # Never inside a bento.
    (folder / SETTINGS).write_bytes(msgspec.json.encode(settings))


def decision_log(project: Project) -> Path | None:
    folder = project.settings.serving.decision_log
    return project.root / Path(folder).expanduser() if folder else None


def find() -> tuple[Project, Path | None]:
    """The project and its routing. Plain `bentoml serve` on a project is handed no routing."""
    folder = Path(os.environ.get(FOLDER_VARIABLE, ".")).resolve()
    if not (folder / ROUTING_FILE).exists():
        return Project.open(), None
    settings = Settings.model_validate_json((folder / SETTINGS).read_bytes())
    return Project(Path.cwd(), settings), folder / ROUTING_FILE

"""What a bento needs in order to read the same online features elsewhere."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from darwo.feature_repo.config import (
    EMBEDDED,
    FILE_NAME,
    feast_projects,
    guarded,
    read_config,
    sqlite_file,
    view_names,
)
from darwo.frameworks import redacted
from darwo.project import Project

_SECRET_NAME = re.compile("password|passwd|secret|token|credential|api_?key|access_key", re.I)
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")


def export(project: Project, folder: Path, history_sets: Iterable[str] = ("",)) -> list[str]:
    """Make the folder a Feast repository with darwo's definitions, and no password.

    These sets are copied from a SQLite store. Returns the variables that any other store needs.
    """
    embedded = yaml.safe_load(EMBEDDED.read_text("utf-8"))
    config = read_config(project, expand=False)
    if config["online_store"]["type"] == "sqlite":
        config["online_store"] = embedded["online_store"]
        file = sqlite_file(project)
        if file and file.exists():
            tables = [
                f"{home}_{view}"
                for name in history_sets
                for home in feast_projects(project)
                for view in view_names(project.settings, name)
            ]
            with guarded(project):
                _copy_tables(file, folder / embedded["online_store"]["path"], tables)

    kept = ("project", "online_store", "entity_key_serialization_version", "auth")
    exported = embedded | {name: config[name] for name in kept if name in config}
    text = yaml.safe_dump(_without_secrets("DARWO", exported), sort_keys=False)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FILE_NAME).write_text(text, "utf-8")
    shutil.copyfile(EMBEDDED.with_name("definitions.py"), folder / "definitions.py")
    return sorted(set(_VARIABLE.findall(text)))


def _without_secrets(name: str, value: Any) -> Any:
    """A secret gives way to a variable named for its place, such as DARWO_ONLINE_STORE_PASSWORD."""
    if isinstance(value, dict):
        return {key: _without_secrets(f"{name}_{key}", inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_secrets(f"{name}_{i}", inner) for i, inner in enumerate(value)]
    if _SECRET_NAME.search(name):
        return _reference(name, str(value))
    if isinstance(value, str):
        return redacted(value, lambda secret: _reference("DARWO_ONLINE_STORE_PASSWORD", secret))
    return value


def _reference(name: str, secret: str) -> str:
    found = _VARIABLE.fullmatch(secret)
    is_reference = found and ("{" in secret or found[1] in os.environ)
    return secret if is_reference else f"${{{name.upper()}}}"


def _copy_tables(source: Path, target: Path, wanted: list[str]) -> None:
    """These tables alone, as of one moment, in a file that needs no write-ahead log."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    with closing(sqlite3.connect(target)) as connection, connection:
        connection.execute("ATTACH ? AS source", [str(source)])
        connection.execute("BEGIN")
        tables = connection.execute("SELECT name, sql FROM source.sqlite_master")
        for name, definition in tables.fetchall():
            if name in wanted:
                connection.execute(definition)
                connection.execute(f'INSERT INTO main."{name}" SELECT * FROM source."{name}"')

"""The project's own MLflow: a SQLite file and a folder of artifacts.

Only MLflow writes models and runs. Versions are also read here, as importing MLflow takes longer
than scoring most logs.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

# MLflow records these as absolute paths.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class ModelRecord(NamedTuple):
    aliases: dict[str, str]
    tags: dict[str, str]


class VersionRecord(NamedTuple):
    created_ms: int
    run_id: str | None
    source: str
    tags: dict[str, str]


@dataclass(frozen=True)
class Embedded:
    state: Path

    @property
    def database(self) -> Path:
        return self.state / "mlflow.db"

    @property
    def uri(self) -> str:
        return _sqlite_uri(self.database)

    @property
    def artifacts(self) -> str:
        return (self.state / "artifacts").as_uri()

    def open(self) -> None:
        """Create the database, or take it over if the project was moved or copied."""
        if not self.database.exists():
            self._create()
        recorded = self._recorded_artifacts()
        writable = os.access(self.state, os.W_OK) and os.access(self.database, os.W_OK)
        if recorded != self.artifacts and writable:
            self._relocate(recorded)

    def located(self, artifact_uri: str) -> str:
        """Where an artifact is now, for a read-only copy whose records could not be corrected."""
        recorded = self._recorded_artifacts()
        if artifact_uri.startswith(recorded + "/"):
            return self.artifacts + artifact_uri.removeprefix(recorded)
        return artifact_uri

    def folder(self, artifact_uri: str) -> Path | None:
        """The artifact's path, if it is one of the project's own."""
        outside, _, inside = self.located(artifact_uri).partition(self.artifacts + "/")
        return None if outside else self.state / "artifacts" / unquote(inside)

    def model(self, name: str) -> ModelRecord | None:
        with self._transaction() as connection:
            found, aliases, tags = (
                connection.execute(f"SELECT {query} WHERE name = ?", [name]).fetchall()
                for query in (
                    "name FROM registered_models",
                    "alias, CAST(version AS TEXT) FROM registered_model_aliases",
                    "key, value FROM registered_model_tags",
                )
            )
        return ModelRecord(dict(aliases), dict(tags)) if found else None

    def version(self, name: str, version: str) -> VersionRecord | None:
        with self._transaction() as connection:
            found, tags = (
                connection.execute(f"SELECT {query} name = ? AND version = ?", [name, version])
                for query in (
                    "creation_time, run_id, source FROM model_versions"
                    " WHERE current_stage != 'Deleted_Internal' AND",
                    "key, value FROM model_version_tags WHERE",
                )
            )
            row = found.fetchone()
            return VersionRecord._make((*row, dict(tags.fetchall()))) if row else None

    def _create(self) -> None:
        from filelock import FileLock
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        # MLflow's migrations are not one transaction, so the file gets its name only when whole.
        draft = self.state / "mlflow.draft"
        with FileLock(self.state / "mlflow.lock"):
            if not self.database.exists():
                for leftover in self.state.glob(f"{draft.name}*"):
                    leftover.unlink()
                SqlAlchemyStore(_sqlite_uri(draft), self.artifacts).engine.dispose()
                draft.replace(self.database)

    def _recorded_artifacts(self) -> str:
        with self._transaction() as connection:
            query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
            return str(connection.execute(query).fetchone()[0]).removesuffix("/0")

    def _relocate(self, recorded: str) -> None:
        with self._transaction("IMMEDIATE") as connection:
            for table, column in _LOCATIONS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                    f" WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": recorded + "/", "new": self.artifacts + "/"},
                )

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        uri = f"{self.database.as_uri()}?mode=rw"  # Creates nothing, and reads a read-only file.
        with closing(sqlite3.connect(uri, timeout=20, uri=True)) as connection, connection:
            connection.execute(f"BEGIN {kind}")
            yield connection


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub("[%?#]", lambda found: quote(found[0]), path.as_posix())

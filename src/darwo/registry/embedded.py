"""The project's own MLflow: a SQLite file and a folder of artifacts."""

import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

# MLflow records these as absolute paths.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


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
        if recorded != self.artifacts and os.access(self.state, os.W_OK):
            self._relocate(recorded)

    def located(self, artifact_uri: str) -> str:
        """Where an artifact is now, for a read-only copy whose records could not be corrected."""
        recorded = self._recorded_artifacts()
        if artifact_uri.startswith(recorded + "/"):
            return self.artifacts + artifact_uri.removeprefix(recorded)
        return artifact_uri

    def _create(self) -> None:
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
        with closing(sqlite3.connect(self.database, timeout=20)) as connection:
            query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
            return str(connection.execute(query).fetchone()[0]).removesuffix("/0")

    def _relocate(self, recorded: str) -> None:
        with closing(sqlite3.connect(self.database, timeout=20)) as connection, connection:
            for table, column in _LOCATIONS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                    f" WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": recorded + "/", "new": self.artifacts + "/"},
                )


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub("[%?#]", lambda found: quote(found[0]), path.as_posix())

"""Looking at a team's MLflow server or database before MLflow's client is let loose on it."""

import warnings
from contextlib import suppress
from importlib import resources
from pathlib import Path
from urllib.parse import urlsplit

import requests
import sqlalchemy
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from darwo.errors import StoreError
from darwo.frameworks import redacted

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_CONNECT_SECONDS = 10


def check_server(uri: str) -> bool:
    """False for a database that MLflow has yet to fill. Raises if it is down, or too old.

    MLflow would retry a dead one for minutes, and migrate a team's older database in place.
    """
    scheme = urlsplit(uri).scheme.partition("+")[0]
    if scheme in ("http", "https"):
        # Certificates, credentials and slow answers are for MLflow's own settings to judge.
        with suppress(requests.exceptions.SSLError, requests.ReadTimeout):
            requests.head(f"{uri.rstrip('/')}/health", timeout=(_CONNECT_SECONDS, 0.1))
    return scheme not in _DATABASES or _check_database(uri)


def _check_database(uri: str) -> bool:
    if uri.startswith("sqlite") and not Path(sqlalchemy.make_url(uri).database or "").is_file():
        return False
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    except ImportError as error:
        raise StoreError(
            f"MLflow at {redacted(uri)} needs a database driver: install {error.name}."
        ) from None
    with engine.connect() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
    with warnings.catch_warnings(action="ignore"):
        migrations = ScriptDirectory(str(resources.files("mlflow.store.db_migrations")))
        expected = migrations.get_current_head()
    if found not in (None, expected):
        raise StoreError(
            f"The MLflow database at {redacted(uri)} has schema {found}, and this MLflow needs "
            f"{expected}: one of them is out-of-date. Install the MLflow that your team uses, or "
            "set MLFLOW_TRACKING_URI to its server."
        )
    return found is not None

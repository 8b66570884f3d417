"""Which Feast stores a project uses. Reading this needs no Feast."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import ValidationError

from darwo import frameworks
from darwo.errors import DarwoError, InputError, StoreError
from darwo.project import Project
from darwo.settings.schema import Settings

if TYPE_CHECKING:
    from feast import RepoConfig

FILE_NAME = "feature_store.yaml"
EMBEDDED = Path(__file__).with_name(FILE_NAME)
PATIENT_SECONDS = 10.0
"""How long to wait for Redis when no request is waiting."""

_READ_FILES = ("file", "dask", "duckdb")
_EXTRAS = {
    "bigtable": "gcp",
    "datastore": "gcp",
    "dynamodb": "aws",
    "snowflake.online": "snowflake",
}
"""Feast's extra for each online store whose own name it does not have."""


def view_names(settings: Settings, history_set: str = "") -> tuple[str, str, str]:
    """Of the seed history, the category history and the on-demand view."""
    prefix = re.sub("[^A-Za-z0-9]+", "_", settings.model_name).strip("_") or "darwo"
    suffix = "history" if history_set in ("", "1") else f"history_{history_set}"
    return f"{prefix}_seed_{suffix}", f"{prefix}_category_{suffix}", f"{prefix}_recall_set"


def config_file(project: Project) -> Path:
    own = project.root / FILE_NAME
    return own if own.exists() and not project.settings.embedded else EMBEDDED


def read_config(project: Project, expand: bool = True) -> dict[str, Any]:
    """The file's contents, with Feast's short forms spelt out and darwo's Feast project."""
    path = config_file(project)
    text = path.read_text("utf-8-sig")
    try:
        config = yaml.safe_load(os.path.expandvars(text) if expand else text)
    except yaml.YAMLError as error:
        # The error's own text would quote the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{path} is not valid YAML{where}. Correct it.") from None
    if not isinstance(config, dict) or not {"project", "registry"} <= config.keys():
        raise InputError(f"{path} needs a project and a registry, as for `feast apply`.")

    for name, field, default in (
        ("registry", "path", None),
        ("offline_store", "type", "dask"),
        ("online_store", "type", "sqlite"),
    ):
        if not isinstance(value := config.get(name, default), dict):
            config[name] = {field: value}
    if config["online_store"].setdefault("type", "sqlite") is None:
        raise InputError(f"{path} has no online store, which /weight reads. Add one.")
    if expand and (unset := re.findall(r"\$\{(\w+)\}", str(config["online_store"]))):
        raise InputError(f"{path} needs the environment variable {unset[0]}. Set it.")

    # A warehouse cannot read darwo's files, so in its project they would break `feast materialize`.
    apart = "" if config["offline_store"].get("type", "dask") in _READ_FILES else "_darwo"
    config["project"] = project.settings.features.feast_project or f"{config['project']}{apart}"
    return config


def repo_config(project: Project, timeout: float, **replaced: Any) -> "RepoConfig":
    """The team's registry and online store, with DuckDB as the offline store for darwo's files."""
    config = read_config(project)
    online = config["online_store"]
    if online["type"] == "redis":
        # Without these, a frozen server hangs a read for over a minute. The team's own come last.
        limits = f"socket_timeout={timeout},socket_connect_timeout={timeout},retry=null"
        online["connection_string"] = (
            f"{limits},{online.get('connection_string', 'localhost:6379')}"
        )
        online["skip_dedup"] = True  # `Online` orders writes itself, the same way for every store.
    kept = ("project", "registry", "online_store", "entity_key_serialization_version", "auth")
    config = {name: config[name] for name in kept if name in config}

    from feast import RepoConfig

    with guarded(project):
        try:
            built = RepoConfig(provider="local", offline_store="duckdb", **config | replaced)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
            raise InputError(f"{config_file(project)}: {'; '.join(faults)}. Correct it.") from None
    built.repo_path = project.root
    return built


def store_requirements(project: Project) -> list[str]:
    """What must be installed, beyond darwo's own requirements, to use the online store."""
    kind = read_config(project, expand=False)["online_store"]["type"]
    extra = _EXTRAS.get(kind, kind)
    offered = metadata.metadata("feast").get_all("Provides-Extra", [])
    needed = extra in offered and kind != "redis"
    return [f"feast[{extra}]=={metadata.version('feast')}"] if needed else []


def registry_file(project: Project) -> Path | None:
    """The registry's file, unless a database, a bucket or a server holds it."""
    registry = read_config(project)["registry"]
    path = str(registry.get("path", ""))
    is_file = registry.get("registry_type", "file") == "file" and "://" not in path
    return (project.root / path).resolve() if is_file else None


def sqlite_file(project: Project) -> Path | None:
    """The online store's file, if it is SQLite."""
    online = read_config(project)["online_store"]
    is_sqlite = online["type"] == "sqlite"
    return project.root / str(online.get("path", "data/online.db")) if is_sqlite else None


@contextmanager
def guarded(project: Project) -> Iterator[None]:
    """Turns a store's failure, whichever of Feast's many drivers raised it, into a StoreError."""
    try:
        yield
    except DarwoError:
        raise
    except Exception as error:
        path = config_file(project)
        remedy = (
            f"Check that {project.state} is writable and that its disk has room"
            if path == EMBEDDED
            else f"Check {path}, and that its stores are running"
        )
        cause = frameworks.cause_of(error)
        if "no such table" in cause:
            remedy = "Run `darwo train LOG`, which applies darwo's views again"
        raise StoreError(f"The feature store failed: {cause}. {remedy}.") from None

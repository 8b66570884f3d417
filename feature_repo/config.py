"""Which Feast stores a project uses. Reading this needs no Feast."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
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
"""How long to wait for a store when no request is waiting."""

KEYED = "keyed_"

_READ_FILES = ("file", "dask", "duckdb")
_EXTRAS = {
    "bigtable": "gcp",
    "datastore": "gcp",
    "dynamodb": "aws",
    "snowflake.online": "snowflake",
}
"""Feast's extra for each online store whose own name it does not have."""


def view_names(settings: Settings, history_set: str = "") -> tuple[str, str, str]:
    """Of a set's seed history and category history, and of the on-demand view."""
    prefix = re.sub("[^A-Za-z0-9]+", "_", settings.model_name).strip("_") or "darwo"
    plain = history_set in ("", "1") or is_keyed(history_set)
    suffix = "history" if plain else f"history_{history_set}"
    return f"{prefix}_seed_{suffix}", f"{prefix}_category_{suffix}", f"{prefix}_recall_set"


def set_family(project: Project, registry: str | None) -> str:
    """How the names of a project's sets begin. `registry` is MLflow's address, unless embedded.

    Each model registry knows only its own versions, so in a shared store each has its own sets.
    """
    if registry is None and not is_shared(project):
        return ""
    owner = sha256((registry or str(project.state)).encode()).hexdigest()[:6]
    return f"{KEYED if online_type(project) == 'remote' else ''}{owner}_"


def is_keyed(history_set: str) -> bool:
    """A feature server creates no tables, so its sets share one view, and begin their keys."""
    return history_set.startswith(KEYED)


def is_shared(project: Project) -> bool:
    return config_file(project) != EMBEDDED


def online_type(project: Project) -> str:
    return str(read_config(project, expand=False)["online_store"]["type"])


def feast_projects(project: Project) -> list[str]:
    """darwo's Feast project, then the team's if format 1 kept its histories there."""
    config = read_config(project)
    team = str(config["project"])
    if named := project.settings.features.feast_project:
        return [named]
    if online_type(project) == "remote":  # A feature server serves one project.
        return [team]
    if config["offline_store"].get("type", "dask") not in _READ_FILES:
        return [f"{team}_darwo"]
    # A team's `feast apply` deletes every view of its project that its repository lacks.
    return [team] if team == "darwo" else [f"{team}_darwo", team]


def config_file(project: Project) -> Path:
    own = project.root / FILE_NAME
    return own if own.exists() and not project.settings.embedded else EMBEDDED


def read_config(project: Project, expand: bool = True) -> dict[str, Any]:
    """The file's contents, with Feast's short forms spelt out."""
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
    kept = ("registry", "online_store", "entity_key_serialization_version", "auth")
    config = {name: config[name] for name in kept if name in config}
    config["project"] = feast_projects(project)[0]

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
    kind = online_type(project)
    extra = _EXTRAS.get(kind, kind)
    offered = metadata.metadata("feast").get_all("Provides-Extra", [])
    needed = extra in offered and kind not in ("redis", "remote")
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
        if re.search("no such table|relation .* does not exist", cause):
            remedy = "Run `darwo train LOG`, which applies darwo's views again"
        elif missing := _missing_module(error):
            needed = [*store_requirements(project), missing][0]
            cause, remedy = f"it needs the module {missing}", f"Run `pip install '{needed}'`"
        raise StoreError(f"The feature store failed: {cause}. {remedy}.") from None


def _missing_module(error: BaseException | None) -> str | None:
    """A driver that is not installed. A mistyped store's module is Feast's own, and is none."""
    while error and not isinstance(error, ImportError):
        error = error.__cause__ or error.__context__
    name = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
    return name if name not in ("", "feast") else None

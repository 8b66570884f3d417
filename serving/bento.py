"""Builds a bento that needs neither MLflow, nor the project, nor an installed darwo."""

import shutil
from contextlib import suppress
from importlib import import_module, metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from darwo import frameworks
from darwo.errors import StoreError
from darwo.feature_repo.config import online_type, store_requirements
from darwo.feature_repo.export import export
from darwo.project import Project
from darwo.registry.models import CHAMPION, Registry
from darwo.serving import deployment
from darwo.serving.routing.follower import Follower
from darwo.serving.routing.table import RoutingTable

# An editable install keeps the subpackages outside the folder of `darwo`.
_PACKAGES = ("darwo", "darwo.feature_repo", "darwo.serving", "darwo.training")


class Built(NamedTuple):
    tag: str
    routing: RoutingTable
    variables: list[str]
    """The environment variables that must hold the store's passwords where the bento runs."""


def build(project: Project) -> Built:
    """Into the BentoML home, with the champion and the experiment as they are now."""
    registry = Registry(project)
    registry.resolve(CHAMPION)  # Says what to do if there is none.
    routing = Follower(project).routing()
    options = yaml.safe_load(resources.files(__package__).joinpath("bentofile.yaml").read_bytes())
    options["python"]["packages"] = [*_pinned_requirements(), *store_requirements(project)]
    champion = routing.champion
    options["labels"] = {"model_version": champion.version, "policy": champion.model.policy}
    with TemporaryDirectory(prefix="darwo-") as scratch:
        context = Path(scratch)
        routing.write(context / deployment.ROUTING_FILE)
        deployment.write_settings(context, project)
        history_sets = {route.model.weight_only.history_set for route in routing.entries}
        variables = export(project, context, history_sets)
        _copy_darwo(context)
        tag = _pack(context, options)
    # Of a SQLite store it has a copy. In any other, no training may reuse the histories it reads.
    if online_type(project) != "sqlite":
        with suppress(StoreError):  # The project may be read-only.
            registry.hold("bento", sorted({route.version for route in routing.entries}))
    return Built(tag, routing, variables)


def _pack(context: Path, options: dict[str, Any]) -> str:
    with frameworks.discreetly():
        import bentoml
        from bentoml.exceptions import BentoMLException

        try:
            return str(bentoml.bentos.build(**options, build_ctx=str(context)).tag)
        except BentoMLException as error:
            raise StoreError(f"BentoML failed: {frameworks.cause_of(error)}.") from None


def _copy_darwo(context: Path) -> None:
    for package in _PACKAGES:
        shutil.copytree(
            import_module(package).__path__[0],
            context.joinpath(*package.split(".")),
            ignore=shutil.ignore_patterns("__pycache__"),
            dirs_exist_ok=True,
        )


def _pinned_requirements() -> list[str]:
    requirements = map(Requirement, metadata.requires("darwo") or ())
    needed = [one for one in requirements if not one.marker or one.marker.evaluate({"extra": ""})]
    for one in needed:
        one.specifier, one.marker = SpecifierSet(f"=={metadata.version(one.name)}"), None
    return list(map(str, needed))

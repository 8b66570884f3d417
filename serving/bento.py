"""Builds a bento that needs neither MLflow, nor the project, nor an installed darwo."""

import shutil
from importlib import import_module, metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from darwo import frameworks
from darwo.errors import StoreError
from darwo.project import Project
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
    frameworks.prepare()
    import bentoml
    from bentoml.exceptions import BentoMLException

    from darwo.feature_repo.export import export

    routing = Follower(project).routing()
    options = yaml.safe_load(resources.files(__package__).joinpath("bentofile.yaml").read_bytes())
    options["python"]["packages"] = _pinned_requirements()
    with TemporaryDirectory(prefix="darwo-") as scratch:
        context = Path(scratch)
        routing.write(context / deployment.ROUTING_FILE)
        deployment.write_settings(context, project)
        variables = export(project, context)
        _copy_darwo(context)
        labels = {
            "model_version": routing.champion.version,
            "policy": routing.champion.model.policy,
        }
        try:
            bento = bentoml.bentos.build(**options, labels=labels, build_ctx=scratch)
        except BentoMLException as error:
            raise StoreError(f"BentoML failed: {frameworks.cause_of(error)}.") from None
    return Built(str(bento.tag), routing, variables)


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

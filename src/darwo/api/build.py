"""`darwo.build`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from darwo.project import Folder, Project
from darwo.results import Result
from darwo.serving import bento

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class BuiltBento(Result):
    tag: str
    version: str
    """The champion's."""
    serves: str
    """The version in words, with any experiment."""
    variables: list[str]
    """The environment variables that must hold the online store's passwords where it runs."""

    def describe(self) -> Iterator[str]:
        yield f"Built {self.tag}. It serves {self.serves}."
        for name in self.variables:
            yield f"Its feature store needs {name} in the environment."
        yield f"Next: bentoml serve {self.tag}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([self.to_dict()])


def build(*, project: Folder = None) -> BuiltBento:
    """Build a bento from the champion, to serve, export or containerize with BentoML.

    It goes into BentoML's home as `darwo:latest`, and needs neither MLflow nor the project.

    Args:
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The bento's tag, what it serves, and the environment variables that it needs.

    Raises:
        InputError: The project has no champion, or its settings are wrong.
        StoreError: MLflow, the feature store or BentoML failed.
    """
    built = bento.build(Project.open(project))
    return BuiltBento(
        built.tag, built.routing.champion.version, str(built.routing), built.variables
    )

"""`darwo.doctor`."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from darwo.health import Diagnosis, examine
from darwo.project import Folder, Project
from darwo.results import WIDTH, Result, wrapped

if TYPE_CHECKING:
    import pandas as pd

_INDENT = 23


@dataclass(frozen=True, repr=False)
class Checkup(Result):
    checks: list[Diagnosis]
    """Each has a `check`, a `status` of ok, warning or problem, and a `detail` with any remedy."""

    @property
    def ok(self) -> bool:
        """Whether nothing needs mending. Warnings do not count."""
        return all(one.status != "problem" for one in self.checks)

    def describe(self) -> Iterator[str]:
        for one in self.checks:
            # A remedy starts a line of its own, so that its command is not broken.
            sentences = re.sub(r"(?<=\.) (?=[A-Z])", "\n", one.detail)
            first, *rest = wrapped(sentences, WIDTH - _INDENT).split("\n")
            yield f"{one.status:<9}{one.check}".ljust(_INDENT) + first
            yield from (" " * _INDENT + line for line in rest)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": [one._asdict() for one in self.checks]}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each check."""
        import pandas as pd

        return pd.DataFrame(self.checks)


def doctor(project: Folder = None) -> Checkup:
    """Check a project's folder, MLflow, champion, challenger and Feast stores, changing none.

    Args:
        project: The project folder. By default DARWO_PROJECT, else the current folder.

    Returns:
        What each check found. A store that fails is a finding, not an error.

    Raises:
        InputError: darwo.toml is wrong.
    """
    with warnings.catch_warnings():  # Importing Feast changes the filters.
        return Checkup(list(examine(Project.open(project))))

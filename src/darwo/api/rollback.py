"""`darwo.rollback`."""

from collections.abc import Iterator
from dataclasses import dataclass

from darwo.api.promote import Promotion
from darwo.project import Folder, Project
from darwo.registry import promotion


@dataclass(frozen=True, repr=False)
class Rollback(Promotion):
    def describe(self) -> Iterator[str]:
        yield f"Version {self.champion} is the champion again."
        yield from self.notes
        yield f"To undo this: darwo promote {self.previous}"


def rollback(*, trained: bool = False, project: Folder = None) -> Rollback:
    """Undo the last steering step or promotion. Call it again to go further back.

    What was rolled back gets no traffic until it is promoted or tested by its number.

    Args:
        trained: Leave the champion's model with all its steps, for the previous trained model as
            it last served. With no previous model, undo all the steps.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The restored champion, the one that it replaced, and notes.

    Raises:
        InputError: There is no champion, or none before it.
        RefusedError: No earlier champion still loads and runs.
        StoreError: MLflow failed.
    """
    return Rollback(**vars(promotion.rollback(Project.open(project), trained)))

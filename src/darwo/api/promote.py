"""`darwo.promote`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from darwo.project import Folder, Project
from darwo.registry import promotion
from darwo.results import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Promotion(Result):
    champion: str
    previous: str | None
    """The champion before. None if there was none, and the same if nothing changed."""
    notes: list[str]

    def describe(self) -> Iterator[str]:
        is_new = self.previous not in (None, self.champion)
        replaced = f", in place of version {self.previous}" * is_new
        yield f"Version {self.champion} is the champion{replaced}."
        yield from self.notes

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([self.to_dict()])


def promote(
    version: str | int | None = None, *, force: bool = False, project: Folder = None
) -> Promotion:
    """Make a version the champion, if it keeps its goal and earns no less than the champion.

    Running services follow within seconds. A running test or shadow ends, and a holdback goes on.

    Args:
        version: A version's number or alias. Default: the challenger. It takes the number to
            promote a version that was rolled back, or to cut another version's test short.
        force: Override the gate and the comparison. The version must still load and run.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The new champion, the previous one, and notes on the comparison.

    Raises:
        RefusedError: The version was not promoted. The message says why.
        InputError: There is no such version.
        StoreError: MLflow failed.
    """
    return Promotion(**vars(promotion.promote(Project.open(project), version, force)))

"""`darwo.status`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from darwo.project import Folder, Project
from darwo.ranking.measures import MEASURES
from darwo.registry.lineage import is_rolled_back, parent_of, trained_of, ways_back
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.rollout_plan import in_words, read_plan
from darwo.results import Result, table

if TYPE_CHECKING:
    import pandas as pd

_LIFTS = {measure.name: measure.label.replace("revenue", "rev.") for measure in MEASURES}
_GATE = {True: "passed", False: "failed", None: ""}
_AFTER_STAGE = {
    "shadow": "Next: darwo rollout start --share 0.1, once the shadow's metrics look right",
    "test": "Next: darwo lift ORDERS, and then darwo rollout ramp or darwo promote",
    "study": "Next: darwo tune tell, once the arms have results",
}


@dataclass(frozen=True, repr=False)
class Status(Result):
    champion: str | None
    challenger: str | None
    previous_champion: str | None
    """The version that a rollback would restore."""
    tracking_uri: str
    model_name: str
    versions: dict[str, dict[str, Any]]
    """For those versions, and any that they were steered from, what the registry records."""
    rollout: list[str]
    """What runs besides the champion, in words."""
    viewer: str
    stage: str | None = None
    """`shadow`, `test`, `study`, or None."""

    def describe(self) -> Iterator[RenderableType]:
        yield f"Model {self.model_name} in MLflow at {self.tracking_uri}"
        if not self.versions:
            yield "No model yet. Next: darwo train LOG"
            return
        rows = [
            [
                *(row["role"], row["version"], row["policy"], row["trained_at"][:10]),
                *("" if row[name] is None else f"{row[name]:+.2f}%" for name in _LIFTS),
                _GATE[row["passed_gate"]],
            ]
            for row in self._rows()
        ]
        drawn = table(["", "Ver.", "Policy", "Trained", *_LIFTS.values(), "Gate"], rows, labels=3)
        drawn.collapse_padding = True
        yield drawn
        if self.champion and self.versions[self.champion]["parent"]:
            champion = self.versions[self.champion]
            yield f"The champion is version {champion['trained']} with steered prices."
        if self.rollout:
            yield f"Running: {' and '.join(self.rollout)}. See `darwo rollout status`."
        yield f"To see the runs: {self.viewer}"
        yield self._advice()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each role, with the held-out lifts of its training in percent."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def _rows(self) -> Iterator[dict[str, Any]]:
        roles = (CHAMPION, CHALLENGER, "previous")
        holders = (self.champion, self.challenger, self.previous_champion)
        for role, version in zip(roles, holders, strict=True):
            if version:
                own = self.versions[version]
                trained = self.versions.get(own["trained"], own)
                lifts = {n: (trained["evaluation"].get(n) or {}).get("value") for n in _LIFTS}
                yield {
                    "role": role,
                    "version": version,
                    "policy": own["policy"],
                    "trained_at": trained["created"],
                    **lifts,
                    "passed_gate": trained["passed_gate"],
                }

    def _advice(self) -> str:
        if self.stage:
            return _AFTER_STAGE[self.stage]
        serving = self.champion and self.versions[self.champion]["trained"]
        if self.challenger is None or self.challenger in (serving, self.champion):
            is_live = self.rollout or serving != self.champion
            return "To watch the goal: darwo evaluate LOG" if is_live else "Next: darwo serve"
        challenger = self.versions[self.challenger]
        if challenger["rolled_back"]:
            return "The challenger was rolled back, and gets no traffic."
        if challenger["passed_gate"] is False:
            return "The challenger failed the gate. `darwo promote` says why."
        return "To make the challenger champion: darwo promote"


def status(*, project: Folder = None) -> Status:
    """The champion, the challenger, and what each earned on held-out impressions.

    Args:
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The versions by role, which are None where there is none yet. It creates nothing.

    Raises:
        StoreError: MLflow failed.
    """
    registry = Registry(Project.open(project))
    aliases = registry.aliases()
    champion, challenger = aliases.get(CHAMPION), aliases.get(CHALLENGER)
    earlier = (version for version, _ in ways_back(registry, champion, False)) if champion else ()
    previous = next(iter(earlier), None)
    shown = [version for version in (champion, challenger, previous) if version]
    versions = {}
    for version in dict.fromkeys([*shown, *(trained_of(registry, one) for one in shown)]):
        if registry.has(version):
            versions[version] = registry.summary(version) | {
                "parent": parent_of(registry, version),
                "trained": trained_of(registry, version),
                "rolled_back": is_rolled_back(registry, version),
            }
    plan = read_plan(registry, champion)
    running = [in_words(plan.stage)] if plan.stage else []
    running += [f"a holdback of {100 * plan.holdback.share:g}%"] if plan.holdback else []
    tracking = registry.tracking
    return Status(
        champion,
        challenger,
        previous,
        tracking.shown_uri,
        registry.name,
        versions,
        running,
        tracking.viewer,
        plan.stage.kind if plan.stage else None,
    )

"""From a rollout plan to each arm's version and share: what servers serve and `status` shows."""

from collections.abc import Callable
from typing import NamedTuple

from darwo.ranking.model import Model
from darwo.registry.lineage import in_one_line
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.rollout_plan import (
    HOLDBACK,
    TODAY,
    RolloutPlan,
    Shadow,
    SplitTest,
    StudyStage,
)
from darwo.registry.studies import Studies
from darwo.registry.study import CONTROL, Study

SHADOW = "shadow"


class Allotment(NamedTuple):
    version: str
    today: bool = False
    """Today's ranking answers, as this version recorded it."""
    arm: str | None = None
    share: float = 0.0
    thresholds: dict[str, float] | None = None
    """A study arm's, on top of the version's own."""


class Allocation(NamedTuple):
    """The holdback takes its share of all units. The arms take theirs of the other units."""

    default: Allotment
    """For whoever is left, and for requests with no unit."""
    experiment: str | None = None
    arms: tuple[Allotment, ...] = ()
    holdback: Allotment | None = None
    shadow: Allotment | None = None


def allocate(
    registry: Registry, champion: str | None, plan: RolloutPlan, load: Callable[[str], Model]
) -> Allocation:
    """Raises InputError if there is no model at all, or the plan's study cannot be served."""
    stage = plan.stage
    base = champion or plan.baseline or registry.resolve(CHALLENGER)
    default = Allotment(base, today=champion is None)
    held = Allotment(base, True, HOLDBACK, plan.holdback.share) if plan.holdback else None

    def steered(version: str) -> str:
        return base if champion and in_one_line(registry, version, champion) else version

    match stage:
        case Shadow():
            shadow = Allotment(steered(stage.version), arm=SHADOW)
            if stage.control == TODAY:
                return Allocation(Allotment(base, today=True), shadow=shadow)
            return Allocation(default, holdback=held, shadow=shadow)
        case SplitTest():
            today = stage.control == TODAY
            arms = (
                # First, so that a larger share keeps the units that it has.
                Allotment(steered(stage.version), False, CHALLENGER, stage.share),
                Allotment(base, today, CONTROL if today else CHAMPION, 1 - stage.share),
            )
            return Allocation(default, stage.experiment, arms, held)
        case StudyStage() if split := servable(registry, stage.name, load(base)).split():
            share = stage.share / len(split.arms)
            studied = tuple(
                default._replace(arm=arm, share=share, thresholds=thresholds)
                for arm, thresholds in split.arms.items()
            )
            return Allocation(default, split.experiment, studied, held)
    return Allocation(default, holdback=held if champion else None)


def servable(registry: Registry, name: str, model: Model | None) -> Study:
    """The study, unless the model would ignore its thresholds, which makes it an A/A test."""
    study = Studies(registry.tracking).open(name)
    study.check_servable(model, registry.tracking.project.settings)
    return study

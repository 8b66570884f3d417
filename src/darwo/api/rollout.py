"""`darwo.rollout`: give a model traffic step by step.

The state is in MLflow, so every running service follows within seconds. Each function takes
`project`, the project folder (default: DARWO_PROJECT, else the current folder), returns the
`RolloutStatus` that it leaves, and raises StoreError if MLflow fails.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from numbers import Real
from typing import TYPE_CHECKING, Any, get_args

from msgspec.structs import replace
from rich.console import RenderableType

from darwo.errors import InputError
from darwo.project import Folder, Project
from darwo.registry import rollouts
from darwo.registry.allocation import Allotment, allocate
from darwo.registry.lineage import CROWNED_TAG, PARENT_TAG
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.rollout_plan import Control, SplitTest, StudyStage, in_words, read_plan
from darwo.results import Result, table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["RolloutStatus", "holdback", "ramp", "shadow", "start", "status", "stop"]


@dataclass(frozen=True)
class ArmShare:
    arm: str
    version: str | None
    """None for today's ranking."""
    share: float
    """Of all units. A shadow answers none."""
    since: str | None
    """In ISO 8601. None if it is not known."""
    experiment: str | None = None


@dataclass(frozen=True, repr=False)
class RolloutStatus(Result):
    stage: str | None
    """`shadow`, `test`, `study`, or None."""
    experiment: str | None
    champion: str | None
    arms: list[ArmShare]
    notes: list[str]

    def describe(self) -> Iterator[RenderableType]:
        rows = [
            [
                one.arm,
                one.experiment or "",
                f"version {one.version}" if one.version else "today's ranking",
                f"{100 * one.share:.4g}%",
                f"{datetime.fromisoformat(one.since):%Y-%m-%d %H:%M}" if one.since else "",
            ]
            for one in self.arms
        ]
        if rows:
            yield table(["Arm", "Experiment", "Serves", "Share", "Since (UTC)"], rows, labels=3)
        yield from self.notes

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each arm."""
        import pandas as pd

        return pd.DataFrame(self.arms)


def shadow(
    version: str | int | None = None, *, control: Control = "today", project: Folder = None
) -> RolloutStatus:
    """Answer every request with today's ranking, and log what a version would have done.

    Args:
        version: A version's number or alias. Default: the challenger. It need not pass the gate.
        control: `champion` lets the champion go on answering instead.

    Raises:
        InputError: There is no such version.
        RefusedError: It does not load, or an experiment is running.
    """
    registry = _registry(project)
    rollouts.shadow(registry, version, _control(control))
    unlogged = not registry.tracking.project.settings.serving.decision_log
    return _status(registry, ["To log its decisions, serve with --decision-log DIR."] * unlogged)


def start(
    version: str | int | None = None,
    *,
    share: float,
    control: Control | None = None,
    force: bool = False,
    study: str | None = None,
    project: Folder = None,
) -> RolloutStatus:
    """Begin an A/B test, which keeps its versions until it is stopped or a model is promoted.

    Args:
        version: A version's number or alias. Default: the challenger.
        share: The share of units that it serves, above 0 and at most 1.
        control: `champion`, or `today` for today's ranking. Default: the champion, if any.
        force: Override the gate. It takes the version's number.
        study: Run this filter study on `share` of the units, in place of a version.

    Raises:
        InputError: There is no such version or study, or an argument is wrong.
        RefusedError: The version failed the gate or was rolled back, or an experiment is running.
    """
    registry, share = _registry(project), _share(share)
    if study is None:
        against = None if control is None else _control(control)
        overridden = rollouts.start_test(registry, version, share, against, force)
        return _status(registry, (f"Overridden: {failure}" for failure in overridden))
    if version is not None or control or force:
        raise InputError("A study runs on the champion. Give it no version, control or force.")
    rollouts.start_study(registry, study, share)
    return _status(registry)


def ramp(share: float, *, project: Folder = None) -> RolloutStatus:
    """Change the running test's share. A larger one keeps every unit that the challenger has.

    Raises:
        InputError: No test is running, or `share` is not above 0 and at most 1.
    """
    registry = _registry(project)
    rollouts.ramp(registry, _share(share))
    return _status(registry)


def stop(*, project: Folder = None) -> RolloutStatus:
    """End the shadow, test or study. A holdback goes on. With none running, nothing changes.

    Raises:
        InputError: There is no model.
    """
    registry = _registry(project)
    stopped = rollouts.stop(registry)
    return _status(registry, [f"Stopped {in_words(stopped)}." if stopped else "Nothing to stop."])


def holdback(share: float, *, project: Folder = None) -> RolloutStatus:
    """Keep `share` of the units on today's ranking, through promotions, tests and studies.

    A larger share keeps the units that are held back already, and 0 ends the holdback.

    Raises:
        InputError: There is no model, or `share` is not from 0 to 1.
    """
    registry = _registry(project)
    rollouts.hold_back(registry, share and _share(share))
    return _status(registry)


def status(*, project: Folder = None) -> RolloutStatus:
    """Who serves what share of the units, and since when. It creates nothing."""
    return _status(_registry(project))


def _status(registry: Registry, done: Iterable[str] = ()) -> RolloutStatus:
    if not (aliases := registry.aliases()):
        return RolloutStatus(None, None, None, [], ["No model yet. Next: darwo train LOG"])
    champion, notes = aliases.get(CHAMPION), list(done)
    plan = read_plan(registry, champion)
    stage, serving = plan.stage, registry.tracking.project.settings.serving
    began = stage.since.isoformat() if stage else None
    if stage is None and serving.study:
        stage = StudyStage(serving.study, serving.study_share)
        notes.append("The study comes from this project's settings. Other servers may lack it.")
    if isinstance(stage, SplitTest) and stage.by_setting:
        notes.append("Only servers that have challenger_share run this test.")
    try:
        allocation = allocate(registry, champion, replace(plan, stage=stage), registry.load)
    except InputError as error:  # As servers do.
        notes.append(f"No experiment is served. {error}")
        stage, allocation = None, allocate(registry, champion, plan.without_stage(), registry.load)
    if isinstance(stage, StudyStage) and not allocation.arms:
        notes.append(f"The study {stage.name} has no pending arms. Next: darwo tune ask")

    def row(one: Allotment, share: float, since: str | None, experiment: str | None) -> ArmShare:
        arm = one.arm or ("all" if one.today else CHAMPION)
        return ArmShare(
            arm, None if one.today else one.version, round(share, 12), since, experiment
        )

    free = 1 - (allocation.holdback.share if allocation.holdback else 0)
    arms = [row(one, free * one.share, began, allocation.experiment) for one in allocation.arms]
    if left := round(1 - sum(one.share for one in allocation.arms), 12):
        default = allocation.default
        since = began if default.today else _crowned(registry, default.version)
        arms.append(row(default, free * left, since, None))
    if (held := allocation.holdback) and plan.holdback:
        arms.append(
            row(held, held.share, plan.holdback.since.isoformat(), plan.holdback.experiment)
        )
    elif plan.holdback:
        notes.append("The holdback begins when a model gets traffic.")
    if allocation.shadow:
        arms.append(row(allocation.shadow, 0.0, began, None))
        if champion and allocation.default.today:
            notes.append("The champion gets no traffic until `darwo rollout stop`.")
    if allocation.arms or allocation.holdback:
        notes.append("Only requests with a unit_id are in an arm.")
    kind = stage.kind if stage else None
    return RolloutStatus(kind, allocation.experiment, champion, arms, notes)


def _crowned(registry: Registry, version: str) -> str | None:
    """A step becomes champion as it is made. An alias that was moved by hand leaves no time."""
    tags = registry.version_tags(version)
    made = registry.summary(version)["created"] if PARENT_TAG in tags else None
    return tags.get(CROWNED_TAG, made)


def _registry(project: Folder) -> Registry:
    return Registry(Project.open(project))


def _share(share: float) -> float:
    if not (isinstance(share, Real) and 0 < share <= 1):
        raise InputError(f"The share is {share!r}. Give one above 0 and at most 1: 0.1 is 10%.")
    return float(share)


def _control(control: Control) -> Control:
    if control not in get_args(Control):
        raise InputError(f"The control is {control!r}. Choose champion or today.")
    return control

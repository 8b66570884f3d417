"""Changing the rollout plan. Each change is one write, which every server follows."""

from collections.abc import Callable

from msgspec.structs import replace

from darwo.errors import InputError, RefusedError
from darwo.registry.admission import Candidate, failures_at_gate
from darwo.registry.allocation import servable
from darwo.registry.lineage import bring_back, trained_of
from darwo.registry.lock import locked
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.rollout_plan import (
    TODAY,
    AnyStage,
    Control,
    RolloutPlan,
    Shadow,
    SplitTest,
    StudyStage,
    in_words,
    now,
    read_plan,
    write_plan,
)

Change = Callable[[RolloutPlan, str | None], RolloutPlan]
"""From the plan in force and the champion's trained version, to the new plan."""


def shadow(registry: Registry, wanted: str | int | None, control: Control) -> None:
    """A shadow answers nobody, so it need not pass the gate."""
    candidate = Candidate.find(registry, wanted)
    candidate.check_not_rolled_back(registry, "darwo rollout shadow")
    version = candidate.version

    def change(plan: RolloutPlan, champion: str | None) -> RolloutPlan:
        _check_control(registry, version, control, champion)
        stage = Shadow(version=version, control=control, champion=champion)
        if isinstance(plan.stage, Shadow) and replace(stage, since=plan.stage.since) == plan.stage:
            return plan
        # Shadowing the champion is the way back to today's ranking, so nothing may block it.
        if trained_of(registry, version) != champion:
            _check_free(plan)
        return replace(plan.without_stage(), stage=stage, baseline=version)

    _apply(registry, change)


def start_test(
    registry: Registry, wanted: str | int | None, share: float, control: Control | None, force: bool
) -> list[str]:
    """Returns the failures that `force` overrode. The running test, if it is this one, ramps."""
    candidate = Candidate.find(registry, wanted)
    command, version = f"darwo rollout start --share {share:g}", candidate.version
    candidate.check_not_rolled_back(registry, command)
    failures = failures_at_gate(registry, version, candidate.model)

    def change(plan: RolloutPlan, champion: str | None) -> RolloutPlan:
        test = plan.stage
        if (
            isinstance(test, SplitTest)
            and test.version == version
            and control in (None, test.control)
        ):
            return replace(plan, stage=_ramped(test, share))
        _check_free(plan)
        is_champion = trained_of(registry, version) == champion
        if failures and not (is_champion or (force and candidate.is_named)):
            reasons = "".join(f"\n- {failure}" for failure in failures)
            raise RefusedError(
                f"Version {version} gets no traffic.{reasons}\n"
                f"To test it all the same: {command} {version} --force"
            )
        against = control or ("champion" if champion else "today")
        _check_control(registry, version, against, champion)
        bring_back(registry, version)
        return replace(
            plan, stage=plan.new_test(version, against, champion, share), baseline=version
        )

    _apply(registry, change)
    return failures if force else []


def start_study(registry: Registry, study: str, share: float) -> None:
    serving = registry.aliases().get(CHAMPION) or registry.resolve(CHALLENGER)
    name = servable(registry, study, registry.load(serving)).name

    def change(plan: RolloutPlan, champion: str | None) -> RolloutPlan:
        if isinstance(plan.stage, StudyStage) and plan.stage.name == name:
            return replace(plan, stage=_ramped(plan.stage, share))
        _check_free(plan)
        return replace(plan, stage=StudyStage(name, share))

    _apply(registry, change)


def start_by_setting(registry: Registry, test: SplitTest) -> None:
    """Record the test that `serving.challenger_share` asks for, unless something else runs."""

    def change(plan: RolloutPlan, champion: str | None) -> RolloutPlan:
        stage = plan.stage
        if isinstance(stage, SplitTest) and stage.by_setting:
            return replace(plan, stage=replace(_ramped(stage, test.share), by_setting=True))
        if stage or champion != test.champion or test.version in plan.ended:
            return plan
        return replace(plan, stage=test, baseline=test.version)

    _apply(registry, change)


def ramp(registry: Registry, share: float) -> None:
    def change(plan: RolloutPlan, champion: str | None) -> RolloutPlan:
        if not isinstance(plan.stage, SplitTest | StudyStage):
            raise InputError(
                f"No test is running. Begin one: darwo rollout start --share {share:g}"
            )
        return replace(plan, stage=_ramped(plan.stage, share))

    _apply(registry, change)


def stop(registry: Registry) -> AnyStage | None:
    """Returns what was stopped. The holdback goes on."""
    return _apply(registry, lambda plan, champion: plan.without_stage()).stage


def hold_back(registry: Registry, share: float) -> None:
    """A share of 0 ends the holdback."""

    def change(plan: RolloutPlan, champion: str | None) -> RolloutPlan:
        if not share:
            return plan.without_holdback()
        if running := plan.holdback:
            since = running.since if running.share == share else now()
            return replace(plan, holdback=replace(running, share=share, since=since))
        serving = registry.resolve(CHAMPION if champion else plan.baseline or CHALLENGER)
        thresholds = registry.load(serving).quality_thresholds
        return replace(plan, holdback=plan.new_holdback(share, thresholds))

    _apply(registry, change)


def _apply(registry: Registry, change: Change) -> RolloutPlan:
    """Returns the plan as it was before."""
    if not registry.aliases():
        registry.resolve(CHALLENGER)  # Says that there is no model, and what to do.
    with locked(registry):
        champion = registry.aliases().get(CHAMPION)
        before = read_plan(registry, champion)
        write_plan(registry, change(before, champion and trained_of(registry, champion)))
    return before


def _ramped(stage: SplitTest | StudyStage, share: float) -> SplitTest | StudyStage:
    since = stage.since if stage.share == share else now()
    return replace(stage, share=share, since=since, by_setting=False)


def _check_free(plan: RolloutPlan) -> None:
    """A shadow gives way to the next stage. An experiment has to be ended."""
    if plan.stage and not isinstance(plan.stage, Shadow):
        raise RefusedError(
            f"One experiment runs at a time, and {in_words(plan.stage)} is running. "
            "End it first: darwo rollout stop"
        )


def _check_control(
    registry: Registry, version: str, control: Control, champion: str | None
) -> None:
    if control != TODAY and champion is None:
        raise InputError("There is no champion to be the control. Use --control today.")
    if control != TODAY and trained_of(registry, version) == champion:
        raise InputError(
            f"Version {version} is the champion's own model. Train a challenger, or compare it "
            "with today's ranking: --control today"
        )

"""Moving the champion alias, forwards through the gate or back to an earlier champion."""

from contextlib import suppress
from dataclasses import dataclass, field

from darwo.errors import InputError, RefusedError
from darwo.evaluation.gate import against_champion, why_no_rival
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.admission import Candidate, failures_at_gate
from darwo.registry.history_sets import has_own_histories
from darwo.registry.lineage import (
    CROWNED_TAG,
    PROMOTED_TAG,
    bring_back,
    in_one_line,
    mark_rolled_back,
    parent_of,
    trained_of,
    ways_back,
)
from darwo.registry.lock import locked
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.rollout_plan import (
    AnyStage,
    VersionStage,
    current_plan,
    in_words,
    now,
    write_plan,
)
from darwo.registry.smoke_test import smoke_tested
from darwo.registry.stored import BrokenModelError


@dataclass(frozen=True)
class Move:
    champion: str
    previous: str | None
    notes: list[str] = field(default_factory=list)


def promote(project: Project, version: str | int | None = None, force: bool = False) -> Move:
    """Make a version, by default the challenger, champion. `force` overrides only judgement."""
    registry = Registry(project)
    candidate = Candidate.find(registry, version)
    version, champion = candidate.version, registry.aliases().get(CHAMPION)
    if champion and _changes_nothing(registry, candidate, champion):
        steered = [f"It is version {version}, with steered prices."] * (champion != version)
        return Move(champion, champion, ["It was the champion already.", *steered])
    _check_unnamed(registry, candidate)
    failures, notes = _judge(registry, version, candidate.model, champion)
    if failures and not force:
        reasons = "".join(f"\n- {failure}" for failure in failures)
        raise RefusedError(
            f"Version {version} was not promoted.{reasons}\n"
            f"To promote it all the same: darwo promote {version} --force"
        )
    notes += [f"Overridden: {failure}" for failure in failures]

    with locked(registry):
        replaced = registry.aliases().get(CHAMPION)
        if replaced == version:
            return Move(version, version, ["It was the champion already."])
        if replaced and not (champion and in_one_line(registry, replaced, champion)):
            raise RefusedError(
                f"Version {replaced} became champion while version {version} was being judged. "
                "Run `darwo promote` again."
            )
        _check_unnamed(registry, candidate)
        stage = current_plan(registry).stage
        bring_back(registry, version)
        parent = parent_of(registry, version)
        if parent:
            registry.set_version_tag(version, PROMOTED_TAG, str(parent != replaced).lower())
        if parent and parent == replaced:
            registry.set_alias(CHAMPION, version)
        else:
            registry.crown(version)
        return Move(version, replaced, notes + _settle(registry, version, stage))


def rollback(project: Project, trained: bool = False) -> Move:
    """Undo the last step or promotion. With `trained`, leave the champion's whole line."""
    registry = Registry(project)
    if CHAMPION not in registry.aliases() and (stage := current_plan(registry).stage):
        raise InputError(f"There is no champion yet. To end {in_words(stage)}: darwo rollout stop")
    while True:
        champion = registry.resolve(CHAMPION)
        version, is_listed, notes = _way_back(registry, champion, trained)
        with locked(registry):
            if registry.resolve(CHAMPION) != champion:
                continue
            stage, line = current_plan(registry).stage, trained_of(registry, champion)
            # Marked first, so that it is never a challenger that may get traffic.
            if trained_of(registry, version) != line:
                mark_rolled_back(registry, line)
                steps = ", with its steps," * (champion != line)
                notes.append(f"Version {line}{steps} gets no more traffic.")
            elif champion != line:
                mark_rolled_back(registry, champion)
            if is_listed:
                registry.restore(version)
            else:
                registry.set_alias(CHAMPION, version)
            return Move(version, champion, notes + _settle(registry, version, stage))


def _way_back(registry: Registry, champion: str, trained: bool) -> tuple[str, bool, list[str]]:
    """The first of `ways_back` that still loads and runs, with notes."""
    notes = []
    for version, is_listed in ways_back(registry, champion, trained):
        try:
            thresholds = smoke_tested(registry, version).quality_thresholds
        except BrokenModelError as error:
            notes.append(f"Skipped: {error}")
            continue
        with suppress(BrokenModelError):
            if thresholds != registry.load(champion).quality_thresholds:
                notes.append(f"The quality filter goes back to {thresholds or 'none'}.")
        return version, is_listed, notes
    if notes:
        raise RefusedError("\n".join([f"Version {champion} stays champion.", *notes]))
    raise InputError(
        f"There is no champion before version {champion} to go back to. Choose a version with "
        "`darwo promote VERSION`, or serve today's ranking with `darwo rollout shadow champion`."
    )


def _changes_nothing(registry: Registry, candidate: Candidate, champion: str) -> bool:
    """The challenger alias stays on a promoted version, and must not undo its steering."""
    is_steered = not candidate.is_named and candidate.version == trained_of(registry, champion)
    return is_steered or candidate.version == champion


def _check_unnamed(registry: Registry, candidate: Candidate) -> None:
    """A scheduled `promote` must not undo a rollback, or cut another version's trial short."""
    candidate.check_not_rolled_back(registry, "darwo promote")
    stage, version = current_plan(registry).stage, candidate.version
    if isinstance(stage, VersionStage) and stage.version != version and not candidate.is_named:
        raise RefusedError(
            f"The challenger is version {version}, but {in_words(stage)} is running. Name the "
            f"version to promote, which ends it: `darwo promote {stage.version}` or "
            f"`darwo promote {version}`. Or end it first with `darwo rollout stop`."
        )


def _settle(registry: Registry, champion: str, stage: AnyStage | None) -> list[str]:
    """Record when the champion began, and the end of a stage that it ends, lest that resume."""
    registry.set_version_tag(champion, CROWNED_TAG, now().isoformat())
    plan, notes = current_plan(registry), []
    if stage and not plan.stage:
        write_plan(registry, plan)
        notes.append(f"That ends {in_words(stage)}.")
    trained = trained_of(registry, champion)
    if registry.has(trained) and not has_own_histories(registry, trained):
        notes.append("Its /weight reads the histories of a later training, which replaced its own.")
    return notes


def _judge(
    registry: Registry, version: str, model: Model, champion: str | None
) -> tuple[list[str], list[str]]:
    """What speaks against the version, and what else is worth knowing."""
    failures = failures_at_gate(registry, version, model)
    if champion is None or failures or in_one_line(registry, version, champion):
        return failures, []

    try:
        holdout = registry.holdout(version)
    except BrokenModelError as error:
        return [f"It cannot be compared with the champion. {error}"], []
    try:
        rival = smoke_tested(registry, champion)
    except BrokenModelError as error:
        return [], [f"Not compared with the old champion. {error}"]
    if reason := why_no_rival(rival, model, holdout, registry.tracking.project.settings):
        return [], [f"Not compared with version {champion}: {reason}."]

    gain, clearly_less = against_champion(rival, model, holdout)
    finding = (
        f"Its {model.goal.objective.noun} is {gain.value:+.2f}% ({gain.low:+.2f}% to "
        f"{gain.high:+.2f}%) against version {champion} on the same {len(holdout):,} held-out "
        "impressions."
    )
    if clearly_less:
        return [
            f"It earns clearly less than the champion, which keeps the same goal. {finding}"
        ], []
    return [], [finding]

"""Moving the champion alias, forwards through the gate or back to an earlier champion."""

from contextlib import suppress
from dataclasses import dataclass, field

from filelock import FileLock

from darwo.errors import InputError, RefusedError
from darwo.evaluation.gate import against_champion, gate_failures, why_no_rival
from darwo.evaluation.lifts import Evaluation
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.smoke_test import smoke_tested
from darwo.registry.stored import BrokenModelError


@dataclass(frozen=True)
class Move:
    champion: str
    previous: str | None
    notes: list[str] = field(default_factory=list)


def promote(project: Project, version: str | None = None, force: bool = False) -> Move:
    """Make a version, by default the challenger, champion. `force` overrides only judgement."""
    registry = Registry(project)
    version = registry.resolve(CHALLENGER if version is None else version)
    with _moving(project):
        try:
            model = smoke_tested(registry, version)
        except BrokenModelError as error:
            raise RefusedError(f"{error} Not even --force promotes it.") from None
        champion = registry.aliases().get(CHAMPION)
        if champion == version:
            return Move(version, champion, ["It was the champion already."])

        failures, notes = _judge(registry, version, model, champion)
        if failures and not force:
            reasons = "".join(f"\n- {failure}" for failure in failures)
            raise RefusedError(
                f"Version {version} was not promoted.{reasons}\n"
                f"To promote it all the same: darwo promote {version} --force"
            )
        registry.crown(version)
    return Move(version, champion, [*notes, *(f"Overridden: {failure}" for failure in failures)])


def rollback(project: Project) -> Move:
    """Restore the champion before this one. Each further call goes one further back."""
    registry = Registry(project)
    registry.resolve(CHAMPION)
    with _moving(project):
        champion, earlier = registry.resolve(CHAMPION), registry.earlier_champions()
        if not earlier:
            raise InputError(
                f"There is no champion before version {champion} to go back to. "
                "Choose a version with `darwo promote VERSION`."
            )
        notes = []
        for version in earlier:
            try:
                thresholds = smoke_tested(registry, version).quality_thresholds
            except BrokenModelError as error:
                notes.append(f"Skipped: {error}")
            else:
                with suppress(BrokenModelError):
                    if thresholds != registry.load(champion).quality_thresholds:
                        notes.append(f"The quality filter goes back to {thresholds or 'none'}.")
                registry.restore(version)
                return Move(version, champion, notes)
    raise RefusedError("\n".join([f"Version {champion} stays champion.", *notes]))


def _judge(
    registry: Registry, version: str, model: Model, champion: str | None
) -> tuple[list[str], list[str]]:
    """What speaks against the version, and what else is worth knowing."""
    settings = registry.tracking.project.settings
    evaluation = registry.evaluation(version, Evaluation)
    if evaluation is None:
        return ["It has no held-out results. Promote a version that `darwo train` judged."], []
    failures = gate_failures(evaluation, model.goal, settings)
    if champion is None or failures:
        return failures, []

    try:
        holdout = registry.holdout(version)
    except BrokenModelError as error:
        return [f"It cannot be compared with the champion. {error}"], []
    try:
        rival = smoke_tested(registry, champion)
    except BrokenModelError as error:
        return [], [f"Not compared with the old champion. {error}"]
    if reason := why_no_rival(rival, model, holdout, settings):
        return [], [f"Not compared with version {champion}: {reason}."]

    gain, clearly_less = against_champion(rival, model, holdout)
    finding = (
        f"Its ad revenue is {gain.value:+.2f}% ({gain.low:+.2f}% to {gain.high:+.2f}%) against "
        f"version {champion} on the same {len(holdout):,} held-out impressions."
    )
    if clearly_less:
        return [
            f"It earns clearly less than the champion, which keeps the same goal. {finding}"
        ], []
    return [], [finding]


def _moving(project: Project) -> FileLock:
    return FileLock(project.state / "champion.lock")

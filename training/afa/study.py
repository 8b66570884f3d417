"""What each step of a study adds to its records. Nothing here touches MLflow.

A step looks at the study as it stands and returns only what is missing, so it is harmless to
repeat, and can be decided again when somebody else wrote first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from darwo.errors import InputError, RefusedError
from darwo.registry.study import (
    Arm,
    Asked,
    Bounds,
    Dropped,
    Lifts,
    Plan,
    Record,
    Study,
    Thresholds,
    Told,
    Widened,
)
from darwo.training.afa.paper import PaperMethod
from darwo.training.afa.results import ArmResult
from darwo.training.afa.space import SINGLE_PRECISION
from darwo.training.afa.tuner import MAX_ASKED, MAX_TOLD, Tuner

FIRST_ROUND_ARMS = 3


@dataclass(frozen=True)
class Entry:
    """One arm's results as a user gave them. The arm is known by its name or its thresholds."""

    where: str
    label: str
    thresholds: Thresholds | None
    lifts: Lifts
    doubt: str | None = None
    """Why these results should not be trusted, such as a sample ratio mismatch."""


def new_tuner(plan: Plan, **options: Any) -> Tuner:
    """`options` are the tuner's `log` and `project`, or its `replay`."""
    method = None
    terms = {"reward": plan.reward, "penalty": plan.penalty}
    given = {name: value for name, value in terms.items() if value is not None}
    if plan.method != "default":
        method = PaperMethod("pi" if plan.method == "paper-pi" else "ei", **given)
    elif given:
        raise InputError(
            "Only the paper's method has a reward and a penalty. Add --method paper-pi."
        )
    return Tuner(
        plan.bounds,
        plan.control or None,
        plan.max_ctr_loss,
        plan.seed,
        max_quality_loss=plan.max_quality_loss,
        max_revenue_loss=plan.max_revenue_loss,
        maximize=plan.maximize,
        min_chance=plan.min_chance,
        method=method,
        **options,
    )


def tuner_of(study: Study, last_round: float = math.inf) -> Tuner:
    """A late result joins the round that it ran in, whose control group it shared."""
    tuner = new_tuner(study.plan, replay=study.replay)
    for number, arms in study.rounds("told").items():
        if number <= last_round:
            tuner.tell([ArmResult(arm.thresholds, **arm.lifts) for arm in arms])
    return tuner


def ask_records(
    study: Study, total: int | None = None, chosen: Sequence[Thresholds] = (), more: bool = False
) -> list[Record]:
    """New arms: those `chosen`, and suggestions up to `total` unless some are pending already.

    Where there is nothing to gain, an arm can only do harm, so none is suggested unasked.
    """
    tuner = tuner_of(study)
    pending = [arm.thresholds for arm in study.arms("pending")]
    new: list[Thresholds] = []
    for thresholds in map(tuner.space.check, chosen):
        if nearly_equal(thresholds, study.plan.control):
            raise InputError("That arm is the control, which runs in every round. Choose another.")
        if not any(nearly_equal(thresholds, other) for other in pending + new):
            new.append(thresholds)
    if more or not pending:
        usual = 1 if tuner.rounds or pending else FIRST_ROUND_ARMS
        if not (total or chosen or more) and tuner.is_flat():
            usual = 0
        wanted = (total or len(chosen) or usual) - len(chosen)
        if wanted > 0:
            new += tuner.ask(wanted, pending + new)
    if len(pending + new) > MAX_ASKED:
        raise InputError(f"At most {MAX_ASKED} arms can be pending. Tell or drop some first.")
    if new and len(pending + new) + len(study.arms("told")) > MAX_TOLD:
        raise InputError(f"A study has at most {MAX_TOLD} arms. Go on with `tune start --from`.")
    rounds = study.rounds()
    latest = max(rounds, default=0)
    states = {arm.state for arm in rounds.get(latest, [])}
    joins_latest = not more and "pending" in states and "told" not in states
    first = len(study.arms()) + 1
    number = latest if joins_latest else latest + 1
    return [Asked(first + index, number, thresholds) for index, thresholds in enumerate(new)]


def tell_records(
    study: Study, entries: Sequence[Entry], correct: bool = False, force: bool = False
) -> list[Record]:
    """The results that are not stored yet. Arms that were never asked for join the study."""
    if len(entries) > MAX_TOLD:
        raise InputError(f"The results have over {MAX_TOLD} arms, which is a study's limit.")
    matched = _matched(study, entries)
    rounds = [arm.round for arm, _ in matched if arm]
    own_round, numbers = max(rounds, default=len(study.rounds()) + 1), count(len(study.arms()) + 1)
    records: list[Record] = []
    for arm, entry in matched:
        if arm and not _is_new(arm, entry, correct):
            continue
        if entry.doubt and not force:
            raise RefusedError(f"{entry.doubt} Nothing was stored. --force accepts it as it is.")
        number = arm.number if arm else next(numbers)
        if arm is None:
            records.append(Asked(number, own_round, entry.thresholds or {}))
        records.append(Told(number, entry.lifts, forced=entry.doubt is not None))
    if len(records) > 2 * MAX_ASKED:
        raise InputError(f"The results have over {MAX_ASKED} new arms. Tell one round at a time.")
    tuner_of(study.after(records))  # Never store what the tuner would refuse to resume from.
    return records


def drop_records(study: Study, names: Sequence[str]) -> list[Record]:
    arms = {arm.name: arm for arm in study.arms()}
    for name in names:
        if name not in arms:
            raise InputError(f"The study has no arm {name!r}. `darwo tune status` lists its arms.")
    return [
        Dropped(arm.number) for arm in arms.values() if arm.name in names and arm.state != "dropped"
    ]


def widen_records(study: Study, bounds: Bounds) -> list[Record]:
    wider = new_tuner(study.plan).space.widened(bounds).bounds
    return [] if wider == study.plan.bounds else [Widened(wider)]


def nearly_equal(one: dict[str, float], other: dict[str, float]) -> bool:
    """Equal but for the last digits, which sums in another order or a spreadsheet may change."""
    return one.keys() == other.keys() and all(
        math.isclose(one[name], other[name], rel_tol=SINGLE_PRECISION, abs_tol=1e-9) for name in one
    )


def _is_new(arm: Arm, entry: Entry, correct: bool) -> bool:
    if arm.state != "told":
        return arm.state == "pending" or correct
    if not nearly_equal(arm.lifts, entry.lifts) and not correct:
        raise RefusedError(
            f"{entry.where}: {arm.name} has other results already. Add --correct to replace "
            "them. If this is a second run of its thresholds, ask for it with `tune ask --arm`."
        )
    return not nearly_equal(arm.lifts, entry.lifts)


def _matched(study: Study, entries: Sequence[Entry]) -> list[tuple[Arm | None, Entry]]:
    matched = []
    taken: dict[int, Entry] = {}
    for entry in entries:
        try:
            arm = _arm_of(study, entry, taken)
            thresholds = arm.thresholds if arm else entry.thresholds or {}
            new_tuner(study.plan).tell([ArmResult(thresholds, **entry.lifts)])
        except InputError as error:
            raise InputError(f"{entry.where}: {str(error).removeprefix('Arm 1: ')}") from None
        matched.append((arm, entry))
        if arm:
            taken[arm.number] = entry
    return matched


def _arm_of(study: Study, entry: Entry, taken: dict[int, Entry]) -> Arm | None:
    """The arm that an entry is about, or None for thresholds that the study has not seen."""
    for arm in study.arms():
        if arm.name == entry.label.casefold():
            if arm.number in taken:
                raise InputError(
                    f"{arm.name} has results in {taken[arm.number].where} too. Keep one."
                )
            if entry.thresholds and not nearly_equal(entry.thresholds, arm.thresholds):
                raise InputError(
                    f"{arm.name} is {arm.thresholds}, not {entry.thresholds}. If other thresholds "
                    "ran, give the arm another name in the file, and `tune drop` this one."
                )
            return arm
    if entry.thresholds is None:
        pending = ", ".join(arm.name for arm in study.arms("pending")) or "none"
        column = "threshold" if len(study.plan.bounds) == 1 else "threshold_NAME"
        raise InputError(
            f"The study {study.name} has no arm {entry.label!r} (pending: {pending}). "
            f"Use the names that `tune ask` gave, or add a column {column} with what each arm ran."
        )
    alike = [
        arm
        for arm in study.arms("pending") + study.arms("told")[::-1] + study.arms("dropped")
        if nearly_equal(arm.thresholds, entry.thresholds) and arm.number not in taken
    ]
    repeated = [arm for arm in alike if nearly_equal(arm.lifts, entry.lifts)]
    return next(iter(repeated + [arm for arm in alike if arm.state != "dropped"]), None)

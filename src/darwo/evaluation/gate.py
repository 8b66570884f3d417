"""Whether a model has earned promotion: against its goal, and against the champion."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.judging import judge
from darwo.evaluation.lifts import Z_95, Change, Evaluation, Lift, SegmentChange, lift
from darwo.ranking.batch import batch_of
from darwo.ranking.impressions import Impressions
from darwo.ranking.measures import Goal, Guard
from darwo.ranking.model import Model
from darwo.settings.schema import Settings

MIN_IMPRESSIONS = 200
"""With fewer, the rare costly impression is missed, and the interval is too narrow."""
CLEARLY_LESS = 0.5
"""The percentage of the champion's objective that a retrained model may be shown to lack."""
_CLEAR_MISS = 3.2
"""Standard errors. Each guard of each segment is a test, so chance must rarely fail one."""
_FEWEST_IN_SEGMENT = 80
_MOST_STORED_SEGMENTS = 6


def gate_failures(evaluation: Evaluation, goal: Goal, settings: Settings) -> list[str]:
    """Why held-out results do not show that the goal is kept. Empty when they do."""
    if evaluation.impressions < MIN_IMPRESSIONS:
        return [
            f"{evaluation.impressions} held-out impressions are too few to show that the goal "
            f"is kept: that takes at least {MIN_IMPRESSIONS}. Train on a larger log."
        ]
    overall = [
        f"The 95% lower bound of {guard.measure.noun} is {found.value - found.margin:+.2f}%, "
        f"and the gate is {floor:+.2f}%. {_remedy(found, floor)}"
        for guard, found, floor in floors(evaluation, goal, settings)
        if not found.value - found.margin >= floor
    ]
    return overall + segment_failures(evaluation, goal, settings)


def segment_failures(evaluation: Evaluation, goal: Goal, settings: Settings) -> list[str]:
    return [
        f"It clearly misses the goal in {segment.name}: the change in {guard.measure.noun} is "
        f"{found.value:+.2f}% on {segment.impressions:,} impressions, and the gate is "
        f"{floor:+.2f}%. Train on a later or larger log, or relax the goal."
        for segment in (evaluation.segments if settings.goal_by_segment else ())
        for guard, found, floor in floors(segment, goal, settings)
        # A small segment's prices carry sampling error too, so the whole margin must be clear.
        if segment.impressions >= _FEWEST_IN_SEGMENT
        and is_clear_miss(found, guard._replace(max_loss=-floor))
    ]


def floors(change: Change, goal: Goal, settings: Settings) -> Iterator[tuple[Guard, Lift, float]]:
    """Each guard, its lift, and the lift under which the gate's margin is spent."""
    for guard in goal.guards:
        margin = getattr(settings, guard.measure.margin_setting)
        yield guard, change.of(guard.measure), -guard.max_loss - margin


def is_clear_miss(found: Lift, guard: Guard) -> bool:
    """Whether it is under the goal by more than sampling could explain."""
    return found.value + _CLEAR_MISS / Z_95 * found.margin < -guard.max_loss


def for_registry(evaluation: Evaluation, goal: Goal) -> Evaluation:
    """With only the segments that the gate could refuse, to fit in an MLflow tag."""

    def clear_misses(segment: SegmentChange) -> list[float]:
        lifts = ((guard, segment.of(guard.measure)) for guard in goal.guards)
        return [one.value + guard.max_loss for guard, one in lifts if is_clear_miss(one, guard)]

    missing = sorted(
        filter(clear_misses, evaluation.segments), key=lambda one: min(clear_misses(one))
    )
    return replace(evaluation, segments=tuple(missing[:_MOST_STORED_SEGMENTS]))


def why_no_rival(
    champion: Model, model: Model, holdout: Impressions, settings: Settings
) -> str | None:
    """Why what the champion earns says nothing about the model. None if it does."""
    if champion.quality_thresholds != model.quality_thresholds:
        return "it has another quality filter, which only an A/B test can judge"
    weights = {"min_weight": model.placement.min_weight, "max_weight": model.placement.max_weight}
    if replace(champion.placement, **weights) != model.placement or any(
        champion.strip(name).slot_weights != model.strip(name).slot_weights
        for name in {*champion.strips, *model.strips}
    ):
        return "it has other slots, fees, currencies or another current weight"
    if champion.goal.maximize != model.goal.maximize:
        return f"it maximises {champion.goal.objective.noun}"
    allowed = dict(champion.goal.guards)
    if any(allowed.get(measure, math.inf) > loss for measure, loss in model.goal.guards):
        return "its goal gives up more"
    found = judge(champion, Baseline(model, holdout))
    if segment_failures(found, model.goal, settings) or not all(
        one.value >= floor for _, one, floor in floors(found, model.goal, settings)
    ):
        return "it misses the goal on these held-out impressions"
    return None


def against_champion(champion: Model, model: Model, holdout: Impressions) -> tuple[Lift, bool]:
    """The model's lift in its objective over the champion, and whether it earns clearly less.

    A champion that has drifted earns more by giving up purchases, though still within the gate's
    margin. So the shortfall must stand when those are counted at the model's prices, too.
    """
    baseline, objective = Baseline(model, holdout), model.goal.objective.column
    ours, theirs = (baseline.earnings_of(baseline.decide(one).slate) for one in (model, champion))
    prices = batch_of(model, holdout).terms["prices"][holdout.segments[0]]
    base, worth = theirs[:, objective], ((ours - theirs) * prices).sum(axis=1)
    plain, priced = lift(ours[:, objective], base), lift(base + worth, base)
    return plain, max(plain.high, priced.high) < -CLEARLY_LESS


def _remedy(found: Lift, floor: float) -> str:
    """An interval narrows with the square root of the size."""
    room = found.value - floor
    if not room >= 0:
        return f"The estimate is {found.value:+.2f}%. Train another policy, or relax the goal."
    larger = (
        f"at least {math.ceil((found.margin / room) ** 2)}"
        if found.margin < 10 * room
        else "over 100"
    )
    return (
        f"The estimate of {found.value:+.2f}% is good enough, but the log is too small to show "
        f"it. Train on a larger log: {larger} times the size, if the estimate holds."
    )

"""Evidence against the verdict, which a reader should weigh before acting on it."""

from collections.abc import Iterator

from darwo.evaluation.gate import floors, is_clear_miss
from darwo.evaluation.lifts import Change
from darwo.evaluation.wording import with_margin
from darwo.ranking.measures import Guard
from darwo.report.calibration import Calibration
from darwo.report.comparison import PolicyResult
from darwo.report.segments import LabelResult
from darwo.report.wording import listed, signed
from darwo.settings.schema import Settings

_NAMED = 5


def cautions(
    shipped: PolicyResult | None,
    marketplaces: list[LabelResult],
    calibration: Calibration | None,
    settings: Settings,
) -> Iterator[str]:
    if shipped:
        if not shipped.meets_goal_in_training:
            yield "This policy misses the goal itself, and passes only within the gate's margin."
        yield from _losing_segments(shipped, marketplaces, settings)
        yield from _contradictions(shipped, settings)
    if calibration and calibration.errors and not calibration.is_corrected:
        remedy = (
            "Log the `position` of each ad shown"
            if settings.correct_ptr
            else "Set correct_ptr = true"
        )
        yield (
            f"ptr is miscalibrated by {listed([one.noun for one in calibration.errors])}, and the "
            f"figures do not allow for that. {remedy} to correct it."
        )


def _losing_segments(
    shipped: PolicyResult, marketplaces: list[LabelResult], settings: Settings
) -> Iterator[str]:
    """The gate lets these pass where they share their prices, or the goal is only overall."""
    changes: dict[str, Change] = {one.name: one for one in shipped.segments if one.placement}
    changes |= {one.name: one.policies[shipped.policy] for one in marketplaces if one.name}
    losses = [
        f"{name!r} ({guard.measure.noun} {signed(lift.value)}%)"
        for name, change in changes.items()
        for guard, lift, floor in floors(change, settings.goal, settings)
        if lift.value < floor and is_clear_miss(lift, guard)
    ]
    if losses:
        more = [f"{len(losses) - _NAMED} more"] if len(losses) > _NAMED else []
        yield f"It keeps the goal overall, but not in {listed(losses[:_NAMED] + more)}."


def _contradictions(result: PolicyResult, settings: Settings) -> Iterator[str]:
    if result.realised is None:
        return
    goal = settings.goal
    for guard in dict.fromkeys((Guard(goal.objective, 0.0), *goal.guards)):
        realised = result.realised.of(guard.measure)
        if is_clear_miss(realised, guard):
            yield (
                f"Replayed on the log's own purchases, it changes {guard.measure.noun} by "
                f"{with_margin(realised)}. Watch that in the A/B test."
            )

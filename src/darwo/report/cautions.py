"""What a reader should know before acting on the verdict."""

from collections.abc import Iterator

from darwo.report.calibration import Calibration
from darwo.report.comparison import PolicyResult
from darwo.report.segments import Segment
from darwo.report.wording import signed, with_interval
from darwo.settings.schema import Settings

_MISCALIBRATED = 1.2
"""The factor by which mean ptr must lie outside the purchase rate's interval."""


def cautions(
    shipped: PolicyResult | None,
    marketplaces: list[Segment],
    calibration: Calibration | None,
    settings: Settings,
) -> Iterator[str]:
    if shipped:
        if not shipped.meets_goal_in_training:
            yield "This policy misses the goal itself, and passes only within the gate's margin."
        yield from _losing_marketplaces(shipped.policy, marketplaces, settings)
        yield from _contradictions(shipped)
    if calibration:
        shown = calibration.shown.overall
        if not shown.low / _MISCALIBRATED <= shown.mean_ptr <= shown.high * _MISCALIBRATED:
            yield (
                f"ptr looks miscalibrated: today's slates have a mean ptr of {shown.mean_ptr:.3g} "
                f"and a purchase rate of {shown.purchase_rate:.3g}."
            )
    yield "These figures are expectations under the log's ptr. Only an A/B test shows real lift."


def _losing_marketplaces(policy: str, segments: list[Segment], settings: Settings) -> Iterator[str]:
    floor = -settings.max_purchase_loss - settings.purchase_margin
    losses = [
        f"{segment.name!r} ({signed(lift.value)}%)"
        for segment in segments
        if segment.name and (lift := segment.policies[policy].purchases).high < floor
    ]
    if losses:
        yield f"The goal is for all marketplaces together. Purchases fall in {', '.join(losses)}."


def _contradictions(result: PolicyResult) -> Iterator[str]:
    if result.realised is None:
        return
    for name, expected, realised in (
        ("ad revenue", result.ad_revenue, result.realised.ad_revenue),
        ("purchases", result.purchases, result.realised.purchases),
        ("total revenue", result.total_revenue, result.realised.total_revenue),
    ):
        if realised.high < min(expected.low, 0):
            yield (
                f"Replayed on the log's own purchases, it changes {name} by "
                f"{with_interval(realised)}. A replay favours the ranking that made the log, "
                f"but watch {name} in the A/B test."
            )

"""Which policy to ship, if any, in plain words."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from darwo.training.evaluate import Lift
from darwo.training.report.calibration import Calibration
from darwo.training.report.comparison import Comparison, PolicyResult
from darwo.training.report.wording import with_interval

CAVEAT = (
    "These figures are expectations under the log's ptr. Only an A/B test shows real lift: "
    "run one before a full launch."
)
_SMALLEST_GAIN = 0.05
"""In percent: the least lower bound that counts as a gain."""
_MISCALIBRATED = 0.2


class Verdict(Struct):
    policy: str | None
    """The policy to ship."""
    headline: str
    details: list[str]
    command: str | None = None
    cautions: list[str] = []


def leader(results: list[PolicyResult]) -> PolicyResult:
    """The policy that the report is about, whether or not it can be shipped.

    The gate's margin is there for sampling error. A policy that missed the goal in training and
    gains by spending that margin comes after every policy that aims at the goal.
    """

    def merit(result: PolicyResult) -> tuple[bool, bool, bool, float]:
        gains, aims = _gains(result), result.meets_goal_in_training
        return gains and result.promotable, aims and gains, aims, result.ad_revenue.value

    return max(results, key=merit)


def verdict(
    comparison: Comparison, calibration: Calibration | None, command: Callable[[str], str]
) -> Verdict:
    """`command` gives the shell command that ships a policy."""
    best = leader(comparison.results)
    remedies = list(comparison.out_of_reach.values())[:1]
    if not _gains(best):
        reason = "No policy gains ad revenue on this log and keeps the goal."
        looser = "To trade purchases for ad revenue, compare again with --max-purchase-loss."
        return Verdict(None, "Keep the current weight.", [reason, *(remedies or [looser])])
    if best.behind_champion:
        reason = f"On this log even the best policy, {best.policy}, earns clearly less than it."
        return Verdict(None, "Keep the champion.", [reason])
    if best.gate_failures:
        reason = "No policy both gains ad revenue and passes the promotion gate."
        nearest = f"The most promising is {best.policy}. {_changes(best)}"
        return Verdict(None, "Ship nothing yet.", [reason, nearest, *best.gate_failures])

    details = [f"{_changes(best)} That passes the promotion gate."]
    if best.has_bonus:
        details.append(_without_bonus(comparison.results))
    headline = f"Ship the {best.policy} policy, for {best.ad_revenue.value:.1f}% more ad revenue."
    cautions = list(_cautions(best, calibration))
    return Verdict(best.policy, headline, details, command(best.policy), cautions)


def _gains(result: PolicyResult) -> bool:
    return result.ad_revenue.low >= _SMALLEST_GAIN


def _changes(result: PolicyResult) -> str:
    return (
        f"On {result.impressions:,} later impressions that it never saw, ad revenue changes by "
        f"{with_interval(result.ad_revenue)}, purchases by {with_interval(result.purchases)} "
        f"and total revenue by {with_interval(result.total_revenue)}."
    )


def _without_bonus(results: list[PolicyResult]) -> str:
    need = "Your ranker must show darwo's slate, or add its bonus to the score."
    other = leader([result for result in results if not result.has_bonus])
    if not (_gains(other) and other.promotable):
        return need
    gain = other.ad_revenue.value
    return f"{need} If it can take only a weight, ship {other.policy}, for {gain:.1f}% more."


def _cautions(best: PolicyResult, calibration: Calibration | None) -> Iterator[str]:
    if not best.meets_goal_in_training:
        yield "This policy misses the goal itself, and passes only within the gate's margin."
    for name, expected, realised in _expected_and_realised(best):
        if realised.high < min(expected.low, 0):
            yield (
                f"The log's own purchases disagree: replayed, they change {name} by "
                f"{with_interval(realised)}. A replay favours the ranking that made the log, "
                f"but watch {name} in the A/B test."
            )
    if calibration:
        shown = calibration.shown.overall
        if (
            not shown.low / (1 + _MISCALIBRATED)
            <= shown.mean_ptr
            <= shown.high * (1 + _MISCALIBRATED)
        ):
            yield (
                f"ptr looks miscalibrated: today's slates have a mean ptr of {shown.mean_ptr:.3g} "
                f"and a purchase rate of {shown.purchase_rate:.3g}."
            )


def _expected_and_realised(result: PolicyResult) -> list[tuple[str, Lift, Lift]]:
    if result.realised is None:
        return []
    return [
        ("ad revenue", result.ad_revenue, result.realised.ad_revenue),
        ("purchases", result.purchases, result.realised.purchases),
        ("total revenue", result.total_revenue, result.realised.total_revenue),
    ]

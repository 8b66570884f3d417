"""Which policy to ship, if any, in plain words."""

from collections.abc import Callable

from msgspec import Struct

from darwo.ranking.model import Floats
from darwo.report.comparison import Comparison, PolicyResult
from darwo.report.wording import signed

_SMALLEST_GAIN = 0.05
"""In percent: the least lower bound that counts as a gain."""


class Verdict(Struct):
    policy: str | None
    """The policy to ship."""
    headline: str
    details: list[str]
    command: str | None = None


def leader(results: list[PolicyResult]) -> PolicyResult:
    """The policy that the report is about, whether or not it can be shipped.

    The gate's margin is there for sampling error. A policy that missed the goal in training and
    gains by spending that margin comes after every policy that aims at the goal.
    """

    def merit(result: PolicyResult) -> tuple[bool, bool, bool, float]:
        gains, aims = _gains(result), result.meets_goal_in_training
        return gains and result.promotable, aims and gains, aims, result.ad_revenue.value

    return max(results, key=merit)


def verdict(comparison: Comparison, current: Floats, command: Callable[[str], str]) -> Verdict:
    """`current` is each impression's earnings today. `command` says how to ship a policy."""
    best = leader(comparison.results)
    if not _gains(best):
        reason = "No policy that keeps the goal shows a clear gain in ad revenue on this log."
        looser = "To trade purchases for ad revenue, compare again with --max-purchase-loss."
        remedy = next(iter(comparison.out_of_reach.values()), looser)
        return Verdict(None, "Keep the current weight.", [reason, remedy])
    if best.behind_champion:
        reason = f"On this log even the best policy, {best.policy}, earns clearly less than it."
        return Verdict(None, "Keep the champion.", [reason])
    if best.gate_failures:
        reason = "No policy both gains ad revenue and passes the promotion gate."
        nearest = f"The most promising is {best.policy}. {_changes(best)}"
        return Verdict(None, "Ship nothing yet.", [f"{reason} {nearest}", *best.gate_failures])

    ad_revenue, _, selling_fees = (comparison.earnings[best.policy] - current).sum(axis=0)
    details = [f"{_changes(best)} That passes the promotion gate."]
    if selling_fees < -ad_revenue / 2:
        details[0] += " Lower selling fees offset most or all of the gain."
    if best.has_bonus:
        details.append(_without_bonus(comparison.results))
    headline = f"Ship the {best.policy} policy: {best.ad_revenue.value:.1f}% more ad revenue."
    return Verdict(best.policy, headline, details, command(best.policy))


def _gains(result: PolicyResult) -> bool:
    return result.ad_revenue.low >= _SMALLEST_GAIN


def _changes(result: PolicyResult) -> str:
    return (
        f"On {result.impressions:,} later impressions that it never saw, ad revenue changes by "
        f"{signed(result.ad_revenue.value)}%, purchases by {signed(result.purchases.value)}% "
        f"and total revenue by {signed(result.total_revenue.value)}%."
    )


def _without_bonus(results: list[PolicyResult]) -> str:
    need = "Your ranker must show darwo's slate, or add its bonus to the score."
    other = leader([result for result in results if not result.has_bonus])
    if not (_gains(other) and other.promotable):
        return need
    gain = other.ad_revenue.value
    return f"{need} If it can take only a weight, the {other.policy} policy gains {gain:.1f}%."

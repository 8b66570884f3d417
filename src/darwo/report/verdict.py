"""Which policy to ship, if any, in plain words."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from darwo.evaluation.wording import in_words
from darwo.ranking.measures import AD_REVENUE, GMV, TOTAL_REVENUE, Earnings, Goal
from darwo.report.comparison import PolicyResult, PolicyResults
from darwo.report.wording import share

_SMALLEST_GAIN = 0.05
"""In percent: the least lower bound that counts as a gain."""
_NAMED_FAILURES = 3


class Verdict(Struct):
    policy: str | None
    """The policy to ship."""
    headline: str
    details: list[str]
    command: str | None = None


def leader(results: list[PolicyResult], goal: Goal) -> PolicyResult:
    """The policy that the report is about, whether or not it can be shipped.

    The gate's margin is there for sampling error. A policy that missed the goal in training and
    gains by spending that margin comes after every policy that aims at the goal.
    """

    def merit(result: PolicyResult) -> tuple[bool, bool, bool, float]:
        gains, aims = _gains(result, goal), result.meets_goal_in_training
        return gains and result.promotable, aims and gains, aims, result.of(goal.objective).value

    return max(results, key=merit)


def verdict(
    found: PolicyResults, goal: Goal, today: Earnings, command: Callable[[str], str]
) -> Verdict:
    """`today` is what an impression earns now. `command` says how to ship a policy."""
    best, noun = leader(found.results, goal), goal.objective.noun
    gain, champion = best.of(goal.objective), list(_champion(found.champion))
    if not _gains(best, goal):
        if gain.value < 2 * _SMALLEST_GAIN or not best.meets_goal_in_training:
            headline = "Keep today's ranking: there is nothing to gain within the goal."
            remedy = f"To trade purchases for {noun}, compare again with --max-purchase-loss."
        else:
            headline = "Keep today's ranking: no gain is clear yet."
            remedy = f"The {best.policy} policy may gain {gain.value:.1f}%. Compare a larger log."
        reason = f"No policy that keeps the goal shows a clear gain in {noun} on this log."
        remedy = next(iter(found.out_of_reach.values()), remedy)
        return Verdict(None, headline, [reason, remedy, *champion])
    if best.behind_champion:
        reason = f"Even the best policy, {best.policy}, earns clearly less. {_changes(best)}"
        return Verdict(None, "Keep the champion.", [*champion, reason])
    if best.gate_failures:
        reason = f"No policy both gains {noun} and passes the promotion gate."
        nearest = f"The most promising is {best.policy}. {_changes(best)}"
        details = [f"{reason} {nearest}", *best.gate_failures[:_NAMED_FAILURES], *champion]
        return Verdict(None, "Ship nothing yet.", details)

    details = [f"{_changes(best)} That passes the promotion gate."]
    ad_fees, all_fees = (best.of(m).value * today[m.column] for m in (AD_REVENUE, TOTAL_REVENUE))
    if goal.objective == AD_REVENUE and all_fees < ad_fees / 2:
        details[0] += " Lower selling fees offset most or all of the gain."
    if gain.low <= 0:
        details[0] += " The log has too few purchases to be sure of the gain."
    if best.has_bonus:
        details.append(_without_bonus(found.results, goal))
    headline = f"Ship the {best.policy} policy: {gain.value:.1f}% more {noun}, {_in_gmv(best)}."
    return Verdict(best.policy, headline, details + champion, command(best.policy))


def headroom(results: list[PolicyResult], policy: str) -> str:
    """How much of each limit a policy earns, or nothing if no limit binds it.

    The limits themselves are not stated: they hold every guard exactly in each segment, so a policy
    whose guards dip by chance would stand above them.
    """
    result = next(result for result in results if result.policy == policy)
    shares = {"weights": result.share_of_weight_limit, "slates": result.share_of_slate_limit}
    earned = [
        f"{share(fraction)} of the most that any {means} could"
        for means, fraction in shares.items()
        if fraction is not None and fraction > 0
    ]
    return f"Within the goal, {policy} gains {', and '.join(earned)}." if earned else ""


def _gains(result: PolicyResult, goal: Goal) -> bool:
    """By the sampling margin, as the gate judges."""
    gain = result.of(goal.objective)
    return gain.value - gain.margin >= _SMALLEST_GAIN


def _changes(result: PolicyResult) -> str:
    return f"On {result.impressions:,} later impressions that it never saw: {in_words(result)}."


def _in_gmv(result: PolicyResult) -> str:
    change = round(result.of(GMV).value, 1)
    if not change:
        return "with the same GMV"
    return f"with {change:.1f}% more GMV" if change > 0 else f"for {-change:.1f}% less GMV"


def _champion(champion: PolicyResult | None) -> Iterator[str]:
    if champion:
        yield (
            f"The champion, version {champion.version} ({champion.policy}), gives "
            f"{in_words(champion)}."
            + (" It does not pass the gate on this log." if champion.gate_failures else "")
        )


def _without_bonus(results: list[PolicyResult], goal: Goal) -> str:
    need = "Your ranker must show darwo's slate, or add its bonus to the score."
    other = leader([result for result in results if not result.has_bonus], goal)
    if not (_gains(other, goal) and other.promotable):
        return need
    return (
        f"{need} If it can take only a weight, the {other.policy} policy gains "
        f"{other.of(goal.objective).value:.1f}%, {_in_gmv(other)}."
    )

"""Turning the goal into each segment's prices, through the very policy that will be served.

Prices are solved on a table of slates, and the policy is run at them. Its slates join the table,
whatever else differs becomes an offset, and the prices are solved again until the two agree.
"""

from functools import partial

import numpy as np
from msgspec.structs import replace

from darwo.errors import InputError
from darwo.ranking.measures import PURCHASES, TOTAL_REVENUE, Earnings, Prices
from darwo.ranking.model import Floats, Mask, Rule
from darwo.training.calibration.choices import Choices
from darwo.training.calibration.dual import Solution, solve_dual
from darwo.training.calibration.target import Target
from darwo.training.problem import Problem

_MOST_PASSES = 10
_AGREEMENT = 1e-4
_PRIOR_IMPRESSIONS = 5
_NO_GAIN = 2e-4
"""As a share of the objective. A segment that gains less is left on today's ranking."""


class GoalOutOfReachError(InputError):
    """No prices meet the goal."""


def calibrate(problem: Problem, rule: Rule, target: Target | None = None) -> Rule:
    """The rule with the prices that gain the most and meet the goal, in each segment.

    Where nothing is to be gained, a rule that allows today's slate keeps today's ranking.
    """
    target, choices = target or problem.target, problem.choices(rule)
    best, offset = Solution.untried(target), np.zeros(target.today.shape)
    gain = target.gain(solve_dual(target, choices.totals).totals)
    is_open = problem.is_calibrated.copy()
    for _ in range(_MOST_PASSES):
        planned = solve_dual(target, partial(_offset_totals, choices, offset), gain)
        prices, cushion = (
            target.prices(planned.multipliers),
            target.cushion(planned.multipliers, gain),
        )
        earned = problem.earnings(priced_at(problem, rule, prices))
        totals = problem.by_group(earned)
        best.consider(planned.multipliers, totals, cushion)
        error = np.abs(target.slack(totals) - target.slack(planned.totals))
        agrees = (error <= _AGREEMENT + cushion / 2).all(axis=1)
        is_open &= ~(agrees & (best.meets_goal | ~planned.meets_goal))
        if not is_open.any():
            break
        choices = choices.with_slates(earned)
        offset = totals - choices.totals(prices)

    # Today's weight may itself miss the goal, where it does not give the logged slates.
    todays = problem.by_group(problem.baseline.earnings_of(problem.baseline.at_todays_weight.slate))
    is_as_near = (
        target.slack(todays).min(axis=1)
        >= target.slack(best.totals).min(axis=1).clip(max=0) - _AGREEMENT
    )
    gives_up = is_as_near & (~best.meets_goal | (target.gain(best.totals) < _NO_GAIN))
    if not rule.allows_today:
        _require_goal(problem, best)
    return priced_at(problem, rule, target.prices(best.multipliers), gives_up & rule.allows_today)


def priced_at(
    problem: Problem, rule: Rule, prices: Floats, keeps_today: Mask | None = None
) -> Rule:
    """The rule with a row of prices for each of the problem's groups."""
    today = np.zeros(len(prices), bool) if keeps_today is None else keeps_today
    own = [Prices.of(Earnings(*row)) for row in prices.tolist()]
    if not problem.is_calibrated[-1]:
        own[-1], today[-1] = typical_prices(problem, own, today), today[:-1].all()
    segments = tuple(
        replace(problem.segment_rule(rule, key), prices=own[group], keeps_today=bool(today[group]))
        for group, key in enumerate(problem.segments)
    )
    return replace(rule, prices=own[-1], keeps_today=bool(today[-1]), segments=segments)


def typical_prices(problem: Problem, prices: list[Prices], unused: Mask) -> Prices:
    """For shared segments that are too few to calibrate: the others' mean, by their traffic.

    A purchase's price is money, so it is scaled to what a purchase brings in those segments.
    """
    today, sizes = (
        problem.target.today[:, [TOTAL_REVENUE.column, PURCHASES.column]],
        problem.target.sizes,
    )
    today[-1] += today.sum(axis=0) * _PRIOR_IMPRESSIONS / sizes.sum()
    revenue = (today[:, 0] / today[:, 1].clip(1e-300)).clip(1e-300)
    vectors = np.array([one.vector for one in prices[:-1]])
    vectors[:, PURCHASES.column] *= np.where(today[:-1, 0] > 0, revenue[-1] / revenue[:-1], 0)
    traffic = np.where(unused, 1e-9, 1.0)[:-1] * problem.traffic[:-1].clip(1e-9)
    return Prices.of(Earnings(*np.average(vectors, axis=0, weights=traffic).tolist()))


def _offset_totals(choices: Choices, offset: Floats, prices: Floats) -> Floats:
    return choices.totals(prices) + offset


def _require_goal(problem: Problem, solution: Solution) -> None:
    slack = solution.target.slack(solution.totals)[problem.is_calibrated].min(axis=0)
    options = [
        f"--{measure.loss_setting.replace('_', '-')} {1.1 * (loss - 100 * spare) + 0.05:.2f}"
        for (measure, loss), spare in zip(problem.goal.guards, slack, strict=True)
        if spare < 0
    ]
    if options:
        raise GoalOutOfReachError(f"Relax the goal with {' '.join(options)}")

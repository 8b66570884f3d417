"""Turning the goal into two prices, through the very policy that will be served."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

from darwo.errors import InputError
from darwo.ranking.model import Floats, Prices, Rule
from darwo.training.calibration.target import Target
from darwo.training.problem import Problem

Earn = Callable[[Prices], Floats]
"""Total ad revenue, purchases and organic revenue of a policy that is given these prices."""

_PURCHASES, _TOTAL_REVENUE = range(2)
_PRECISION = 5e-4
_CLOSE_ENOUGH = 2e-5
_CUSHION_COST = 0.005
"""The share of the ad revenue gain that each cushion may cost."""
_LARGEST_CUSHION = (0.005, 0.0025)


class GoalOutOfReachError(InputError):
    """No prices meet the goal."""


def try_prices(
    target: Target, earn: Earn, insured: bool = False, near: Prices | None = None
) -> dict[Prices, Floats]:
    """Search for the lowest prices that meet the goal. Returns the totals of every trial.

    Purchases rise with their price. With that price set to meet their goal, total revenue rises
    with the organic price, up to 1, where value is total revenue. So two nested roots do it.
    """
    trials: dict[Prices, Floats] = {}
    purchases, total_revenue = target.guarded
    usual_sale = float(total_revenue / purchases)

    def slack(dearness: float, organic: float) -> Floats:
        # Maps [0, 1] onto prices from nothing to far more than any purchase brings in.
        prices = Prices(usual_sale * (dearness / (1.01 - dearness)) ** 2, organic)
        if prices not in trials:
            trials[prices] = earn(prices)
        return target.slack(trials[prices]) - insured * _cushion(target, prices, trials[prices])

    start, step = near or Prices(0.1 * usual_sale, 0.3), 0.01 if near else 0.1
    dearness, last_organic = 1 - 1 / (1 + math.sqrt(start.purchase / usual_sale)), math.inf

    def revenue_slack(organic: float) -> float:
        # Each search starts where the last one ended, which halves the trials.
        nonlocal dearness, last_organic
        moved, last_organic = min(step, abs(organic - last_organic) + _PRECISION), organic
        dearness = lowest_meeting(lambda at: slack(at, organic)[_PURCHASES], dearness, moved)
        return float(slack(dearness, organic)[_TOTAL_REVENUE])

    lowest_meeting(revenue_slack, start.organic, step)
    return trials


def calibrate(
    problem: Problem, rule_at: Callable[[Prices], Rule], near: Prices | None = None
) -> Rule:
    """The rule at its best prices."""
    return rule_at(best_prices(problem.target, lambda at: problem.totals(rule_at(at)), near))


def best_prices(target: Target, earn: Earn, near: Prices | None = None) -> Prices:
    """The prices that earn the most ad revenue and meet the goal."""
    trials = try_prices(target, earn, insured=True, near=near)

    def merit(prices: Prices) -> tuple[bool, bool, float]:
        slack = target.slack(trials[prices])
        cushioned = slack - _cushion(target, prices, trials[prices])
        return slack.min() >= 0, cushioned.min() >= 0, trials[prices][0]

    best = max(trials, key=merit)
    if merit(best)[0]:
        return best
    nearest = max(map(target.slack, trials.values()), key=min)
    goal = {"purchase": target.goal.max_purchase_loss, "revenue": target.goal.max_revenue_loss}
    options = [
        f"--max-{name}-loss {1.1 * (allowed - 100 * slack) + 0.05:.2f}"
        for (name, allowed), slack in zip(goal.items(), nearest, strict=True)
        if slack < 0
    ]
    raise GoalOutOfReachError(f"Relax the goal with {' '.join(options)}")


def _cushion(target: Target, prices: Prices, totals: Floats) -> Floats:
    """How far past the goal to aim, since markets drift.

    Where a price is low, small drifts move its total far, and a cushion costs almost nothing.
    """
    gain = max(0.0, totals[0] - target.current[0])
    cost = np.array([prices.purchase, prices.organic]) * target.guarded
    affordable = _CUSHION_COST * gain * (1 - prices.organic) / np.maximum(cost, 1e-100)
    return np.asarray(np.minimum(affordable, _LARGEST_CUSHION))


def lowest_meeting(slack: Callable[[float], float], guess: float = 0.3, step: float = 0.1) -> float:
    """The lowest point of [0, 1] at which a rising function is 0 or more, or else 1."""
    meeting = [1.0]

    @cache
    def noted(at: float) -> float:
        found = slack(at)
        if found >= 0:
            meeting.append(at)
        return found

    def to_solve(at: float) -> float:
        return 0.0 if 0 <= noted(at) < _CLOSE_ENOUGH and at < 1 else noted(at)

    meets = noted(guess) >= 0
    while (further := min(max(guess - step if meets else guess + step, 0.0), 1.0)) != guess:
        if (noted(further) >= 0) != meets:
            brentq(to_solve, guess, further, xtol=_PRECISION, disp=False)
            break
        guess, step = further, 3 * step
    return min(meeting)

"""Upper limits on the ad revenue that meets the goal, from Lagrangian duality.

At any prices, no policy's total value exceeds that of taking the most valuable slate each time.
So each trial of prices gives a bound, and the least of them is the limit.
"""

import math
from functools import partial

import numpy as np
from msgspec import Struct

from darwo.ranking.model import Floats, Prices, Rule
from darwo.ranking.unbounded import most_valuable_slates
from darwo.training.calibration.prices import Earn, try_prices
from darwo.training.problem import Problem


class Limits(Struct, frozen=True):
    """Percent over the current weight's ad revenue. None where nothing can meet the goal."""

    weight: float | None
    """For any choice of weights that keeps the budget wherever a weight can."""
    slate: float | None
    """For any slates at all, with no budget."""


def limits(problem: Problem, kl_budget: float) -> Limits:
    """The limits on the problem's own impressions: give it those that policies are judged on."""
    return Limits(weight_limit(problem, kl_budget), slate_limit(problem))


def weight_limit(problem: Problem, kl_budget: float) -> float | None:
    return _least_bound(problem, lambda prices: problem.totals(Rule(kl_budget, prices)))


def slate_limit(problem: Problem) -> float | None:
    return _least_bound(problem, partial(best_slates, problem))


def best_slates(problem: Problem, prices: Prices) -> Floats:
    """The total earnings of each impression's most valuable slate, with no budget."""
    earnings = most_valuable_slates(problem.impressions, problem.placement, prices)
    return np.asarray(earnings.sum(axis=0))


def _least_bound(problem: Problem, most_valuable: Earn) -> float | None:
    least = math.inf
    for prices, totals in try_prices(problem.target, most_valuable).items():
        spare_purchases, spare_revenue = problem.target.slack(totals) * problem.target.guarded
        spare_value = prices.purchase * spare_purchases + prices.organic * spare_revenue
        if prices.organic < 1:
            least = min(least, totals[0] + spare_value / (1 - prices.organic))
        elif spare_value < 0:
            return None
    return None if least < 0 else float(100 * (least / problem.current.ad_revenue.sum() - 1))

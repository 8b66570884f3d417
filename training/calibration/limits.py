"""Upper limits on the objective that meets the goal, from Lagrangian duality.

At any prices, no policy's total value exceeds that of taking the most valuable slate each time.
So each trial of prices gives a bound on a segment, and the least of them is its limit.
"""

import numpy as np
from msgspec import Struct

from darwo.ranking.batch import batch_of
from darwo.ranking.model import Floats, Rule
from darwo.ranking.slate_options import most_valuable_slates
from darwo.training.calibration.dual import Solution, solve_dual
from darwo.training.calibration.prices import priced_at
from darwo.training.problem import Problem

_NO_BUDGET = np.inf
_MOST_ROUNDS, _CLOSE_ENOUGH = 12, 1e-4


class Limits(Struct, frozen=True):
    """The objective, in percent over today's. None where nothing can meet the goal."""

    weight: float | None
    """For any choice of weights that keeps the budget wherever a weight can."""
    slate: float | None
    """For any slates at all, with no budget."""


def limits(problem: Problem, budget: Rule) -> Limits:
    """The limits on the problem's own impressions: give it those that policies are judged on.

    `budget` is a rule with no more than the KL budget, such as `Problem.budget`.
    """
    return Limits(weight_limit(problem, budget), slate_limit(problem))


def weight_limit(problem: Problem, budget: Rule) -> float | None:
    bound = solve_dual(problem.target, problem.choices(budget).totals).bound
    if budget.allows_today:
        todays_weight = problem.by_group(problem.earnings(problem.today.rule))
        bound = np.maximum(bound, problem.target.gain(todays_weight))
    return _in_percent(problem, bound)


def slate_limit(problem: Problem) -> float | None:
    """By column generation: the best slates at each round's prices join the table."""
    target, best = problem.target, Solution.untried(problem.target)
    choices = problem.choices(Rule(_NO_BUDGET)).with_slates(problem.baseline.earnings)
    for _ in range(_MOST_ROUNDS):
        planned = solve_dual(target, choices.totals)
        earned = best_slates(
            problem, priced_at(problem, Rule(0.0), target.prices(planned.tightest))
        )
        best.consider(planned.tightest, problem.by_group(earned), 0 * planned.tightest)
        if (best.bound - planned.bound)[problem.is_calibrated].max() < _CLOSE_ENOUGH:
            break
        choices = choices.with_slates(earned)
    return _in_percent(problem, np.where(problem.is_calibrated, best.bound, planned.bound))


def best_slates(problem: Problem, rule: Rule) -> Floats:
    """The earnings of each impression's most valuable slate at the rule's prices."""
    batch = batch_of(problem.model(rule), problem.impressions, problem.baseline.slots)
    return (
        most_valuable_slates(batch, problem.first_slot_earnings)
        * problem.impressions.weights[:, None]
    )


def _in_percent(problem: Problem, bound: Floats) -> float | None:
    today = problem.target.today[:, problem.goal.objective.column]
    return None if (bound < -1).any() else float(100 * (bound @ today) / today.sum())

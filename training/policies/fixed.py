"""One weight for all: the best that meets the goal. The paper's control."""

import numpy as np

from darwo.ranking.model import Floats, Rule
from darwo.training.policies import Fitted
from darwo.training.problem import Problem

_STEPS = 700


def fit(problem: Problem) -> Fitted:
    placement = problem.placement
    weights = np.linspace(placement.min_weight, placement.max_weight, _STEPS + 1).round(9)
    totals = totals_by_weight(problem, weights)
    gain = totals[:, 0] - problem.current.ad_revenue.sum() * (1 + 1e-9)
    gain[problem.target.slack(totals).min(axis=1) < 0] = 0
    best = float(weights[gain.argmax()]) if gain.max() > 0 else placement.current_weight
    return Fitted(Rule(problem.kl_budget, fixed_weight=best))


def totals_by_weight(problem: Problem, weights: Floats) -> Floats:
    """Ad revenue, purchases and organic revenue at each of these rising weights."""
    slate_options = problem.slate_options
    first = np.diff(slate_options.impression, prepend=-1) != 0
    change = np.where(
        first[:, None], slate_options.earnings, np.diff(slate_options.earnings, axis=0, prepend=0)
    )
    steps = np.zeros((len(weights) + 1, 3))
    np.add.at(steps, np.where(first, 0, np.searchsorted(weights, slate_options.start)), change)
    return steps.cumsum(axis=0)[:-1]

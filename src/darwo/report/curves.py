"""The numbers behind the charts: the paper's Figures 3 to 5, and the limits at other goals."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from scipy.optimize import linprog

from darwo.ranking.decisions import Decisions
from darwo.ranking.model import Floats, Placement, Prices
from darwo.training.policies.fixed import totals_by_weight
from darwo.training.problem import Problem

_POINTS = 121
_WEIGHT_BINS = 14
_FEWEST_IN_BIN = 10
_ANCHORS = 16
_MOST_TRIALS = 12
_LARGEST_MULTIPLIER = 1000.0
_CLOSE_ENOUGH = 0.02
"""In points of ad revenue: less than a line's width."""


class FixedWeights(Struct):
    """The lifts, in percent, of using each weight for every impression."""

    weight: list[float]
    ad_revenue: list[float]
    purchases: list[float]
    total_revenue: list[float]


class ChosenWeights(Struct):
    """A policy's impressions, binned by the weight that it chose."""

    edges: list[float]
    share: list[float]
    ad_revenue: list[float]
    """A bin's mean over the mean of all, as are purchases. NaN for a bin that is nearly empty."""
    purchases: list[float]


class Frontier(Struct):
    """The most ad revenue at each change in purchases, while total revenue meets its goal."""

    purchases: list[float]
    ad_revenue: list[float]


def fixed_weights(problem: Problem) -> FixedWeights:
    placement = problem.placement
    # Lifts change fastest at low weights.
    steps = np.linspace(0, 1, _POINTS) ** 2 * (placement.max_weight - placement.min_weight)
    weights = np.union1d(placement.min_weight + steps, [placement.current_weight])
    lifts = _lifts(problem, totals_by_weight(problem, weights))
    return FixedWeights(weights.tolist(), *lifts.T.tolist())


def chosen_weights(decisions: Decisions, placement: Placement) -> ChosenWeights:
    edges = np.linspace(placement.min_weight, placement.max_weight, _WEIGHT_BINS + 1)
    counts = np.histogram(decisions.weight, edges)[0]
    enough = np.where(counts >= _FEWEST_IN_BIN, counts, np.nan)
    ad_revenue, purchases = (
        np.histogram(decisions.weight, edges, weights=earned)[0] / enough / (earned.mean() or 1)
        for earned in (decisions.ad_revenue, decisions.purchases)
    )
    share = counts / len(decisions.weight)
    return ChosenWeights(edges.tolist(), share.tolist(), ad_revenue.tolist(), purchases.tolist())


def frontier(
    problem: Problem, most_valuable: Callable[[Prices], Floats], span: tuple[float, float]
) -> Frontier:
    """The Lagrangian limit across a span of purchase lifts, in percent.

    Any two multipliers give a line that no policy can pass. Cutting planes find the lowest line
    at the goal and at a few other points, and the frontier is the least of all the lines.
    """
    purchases, total_revenue = problem.target.guarded
    ad_revenue = problem.target.current[0]
    reached, lines = [], []

    def try_multipliers(purchase: float, revenue: float) -> None:
        money = 1 / ad_revenue + revenue / total_revenue
        prices = Prices(float(purchase / purchases / money), float(revenue / total_revenue / money))
        lifts = _lifts(problem, most_valuable(prices))
        lifts[2] += problem.goal.max_revenue_loss
        reached.append(lifts)
        lines.append((lifts @ [1, purchase, revenue], -purchase))

    def limit_at(lifts: Floats) -> Floats:
        return np.asarray((np.array(lines) @ [np.ones(len(lifts)), lifts]).min(axis=0))

    for start in (0.0, 1.0):
        try_multipliers(start, start)
    for anchor in (-problem.goal.max_purchase_loss, *np.linspace(*span, _ANCHORS)):
        for _ in range(_MOST_TRIALS):
            attainable, purchase, revenue = _best_mixture(np.array(reached), anchor)
            if limit_at(np.array([anchor]))[0] < max(attainable, 0) + _CLOSE_ENOUGH:
                break
            try_multipliers(purchase, revenue)
    across = np.union1d(np.linspace(*span, _POINTS), [-problem.goal.max_purchase_loss])
    return Frontier(across.tolist(), limit_at(across).tolist())


def _best_mixture(reached: Floats, purchases: float) -> Floats:
    """The most ad revenue from mixing the trials so far, and the multipliers that bound it."""
    slack = reached[:, 1:] - [purchases, 0]
    solved = linprog(
        [1, 0, 0],
        np.column_stack([-np.ones(len(reached)), slack]),
        -reached[:, 0],
        bounds=[(None, None), *[(0, _LARGEST_MULTIPLIER)] * 2],
    )
    return np.asarray(solved.x)


def _lifts(problem: Problem, totals: Floats) -> Floats:
    """Ad revenue, purchases and total revenue against the current weight's, in percent."""
    ad_revenue, purchases, organic_revenue = totals.T
    reached = np.stack([ad_revenue, purchases, ad_revenue + organic_revenue], axis=-1)
    today = [problem.target.current[0], *problem.target.guarded]
    return np.asarray(100 * (reached / today - 1))

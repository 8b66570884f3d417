"""The numbers behind the charts: the paper's Figures 3 to 5, and the limits at other goals."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from darwo.ranking.decisions import Decisions
from darwo.ranking.measures import MEASURES, PURCHASES
from darwo.ranking.model import Floats, Rule
from darwo.training.calibration.dual import solve_dual
from darwo.training.calibration.limits import best_slates
from darwo.training.calibration.prices import priced_at
from darwo.training.policies.fixed import totals_by_weight
from darwo.training.problem import Problem

Curve = dict[str, list[float]]
"""Columns of one length, under the names of the measures and of what they are set against."""

_POINTS = 121
_WEIGHT_BINS = 14
_FEWEST_IN_BIN = 10
_ANCHORS = 6
_MOST_ROUNDS = 4
_CLOSE_ENOUGH = 0.01
"""As a share of the limit at the goal: about a line's width."""


def fixed_weights(problem: Problem) -> Curve:
    """The lifts, in percent, of using each `weight` for every impression."""
    placement = problem.placement
    # Lifts change fastest at low weights.
    steps = np.linspace(0, 1, _POINTS) ** 2 * (placement.max_weight - placement.min_weight)
    weights = np.union1d(placement.min_weight + steps, [placement.current_weight])
    totals = totals_by_weight(problem, weights).sum(axis=1)
    return {"weight": weights.tolist()} | _by_measure(
        100 * (totals / problem.target.today.sum(axis=0) - 1)
    )


def chosen_weights(problem: Problem, decisions: Decisions) -> Curve:
    """Bins of the weight that was chosen: their `edges`, their `share` of the impressions, and
    their mean of each measure over the mean of all. That is NaN where a bin is nearly empty."""
    placement, traffic = problem.placement, problem.impressions.weights
    edges = np.linspace(placement.min_weight, placement.max_weight, _WEIGHT_BINS + 1)
    columns = np.c_[np.ones(len(traffic)), traffic, problem.baseline.earnings_of(decisions.slate)]
    weight = decisions.weight.clip(edges[0], edges[-1])
    sums = np.column_stack([np.histogram(weight, edges, weights=one)[0] for one in columns.T])
    shares = sums / sums.sum(axis=0).clip(1e-300)
    relative = shares[:, 2:] / np.where(sums[:, :1] >= _FEWEST_IN_BIN, shares[:, 1:2], np.nan)
    return {"edges": edges.tolist(), "share": shares[:, 1].tolist()} | _by_measure(relative)


def frontier(problem: Problem, budget: Rule | None, span: tuple[float, float]) -> Curve:
    """The limit on the objective, were the goal for purchases each lift across a span, in percent.

    It is for weights within a `budget`, or without one for any slates. Any multipliers give a
    segment a line that no policy can pass: its Lagrangian. The dual is solved at a few anchors,
    and a segment's frontier is the least of the lines found.
    """
    goal, target = problem.goal, problem.target
    guard = [guard.measure for guard in goal.guards].index(PURCHASES)
    today = target.today[:, goal.objective.column]
    heights: list[Floats] = []
    slopes: list[Floats] = []

    def limit_at(purchases: Floats) -> Floats:
        beyond = purchases[:, None, None] + goal.max_purchase_loss
        lines = 100 * np.array(heights) - np.array(slopes) * beyond
        return np.asarray(lines.min(axis=1) @ today / today.sum())

    choices = problem.choices(budget or Rule(np.inf))
    at_goal = np.array([-goal.max_purchase_loss])
    for anchor in (*at_goal, *np.linspace(*span, _ANCHORS)):
        moved = dataclasses.replace(target, goal=replace(goal, max_purchase_loss=-anchor))
        for _ in range(_MOST_ROUNDS):
            planned = solve_dual(moved, choices.totals)
            prices = target.prices(planned.tightest)
            if budget:
                totals = choices.totals(prices)
            else:
                # Column generation: the best slates at these prices join the table.
                earned = best_slates(problem, priced_at(problem, Rule(0.0), prices))
                totals, choices = problem.by_group(earned), choices.with_slates(earned)
            slack = target.slack(totals)
            heights.append(target.gain(totals) + (planned.tightest * slack).sum(axis=1))
            slopes.append(planned.tightest[:, guard])
            attained = max(100 * planned.bound @ today / today.sum(), 0)
            gap = limit_at(np.array([anchor]))[0] - attained
            if gap <= _CLOSE_ENOUGH * abs(limit_at(at_goal)[0]):
                break
    across = np.union1d(np.linspace(*span, _POINTS), at_goal)
    return {PURCHASES.name: across.tolist(), goal.objective.name: limit_at(across).tolist()}


def _by_measure(columns: Floats) -> Curve:
    return {measure.name: columns[:, measure.column].tolist() for measure in MEASURES}

"""A ridge regression of what each weight would earn, calibrated on rows that it did not see."""

from typing import NamedTuple

import numpy as np

from darwo.evaluation.lifts import group_sums
from darwo.ranking.measures import AD_REVENUE, MEASURE_COUNT, TOTAL_REVENUE, Earnings, Prices
from darwo.ranking.model import Floats, Ints, Predictor, PredictorSegment
from darwo.ranking.profile import STEPS, with_organic_revenue
from darwo.ranking.weight_only import CompiledPredictor, inputs_of
from darwo.training.calibration.choices import Choices
from darwo.training.calibration.dual import Solution, solve_dual
from darwo.training.calibration.prices import typical_prices
from darwo.training.calibration.target import Target
from darwo.training.problem import Problem

_FEWEST_ROWS, _FEWEST_IN_GROUP = 300, 150
# The signal is faint, and a choice among noisy predictions picks the noise: trees did worse.
_PENALTY = 700.0
_LARGEST_CHANGE = 0.5
_HURDLES = (0.0005, 0.002, 0.006)
_FOLDS, _PRIOR_ROWS = 5, 30
_USUAL_GAIN = 0.03
"""Sizes the cushion."""


class Outcomes(NamedTuple):
    """For each of a problem's impressions, before sample weights."""

    responses: Floats
    """The earnings at each step of the ladder."""
    fixed: Floats
    """The earnings at the fixed weight, times the sample weight: what a predictor must beat."""


def fit_predictor(
    problem: Problem, histories: Floats, outcomes: Outcomes
) -> tuple[Predictor, float] | None:
    """The predictor and its out-of-fold R², if it gains in some segment and meets the goal there.

    `histories` is NaN for the impressions that it would not be asked about.
    """
    known = np.flatnonzero(~np.isnan(histories[:, 0]) & (problem.impressions.sizes > 0))
    if len(known) < _FEWEST_ROWS:
        return None
    group, groups = problem.group[known], len(problem.traffic)
    inputs = inputs_of(histories[known])
    spread = np.where(inputs.std(axis=0) > 1e-9, inputs.std(axis=0), 1.0)
    rows = CompiledPredictor(inputs.mean(axis=0), spread, np.empty(0)).standardised(inputs)[:, :-1]
    labels = _labels(rows, with_organic_revenue(outcomes.responses[known]), group, groups)

    unseen = np.empty_like(labels)
    for fold in np.array_split(np.arange(len(rows)), _FOLDS):
        others = np.delete(np.arange(len(rows)), fold)
        slopes, intercepts = _ridge(rows[others], labels[others], group[others], groups)
        unseen[fold] = rows[fold] @ slopes + intercepts[group[fold]]

    sizes = np.bincount(group, minlength=groups).astype(float)
    target = Target(
        problem.goal, group_sums(problem.baseline.earnings[known], group, groups), sizes
    )
    to_beat = target.gain(group_sums(outcomes.fixed[known], group, groups)) + 1e-9
    earned = outcomes.responses[known] * problem.impressions.weights[known, None, None]
    solutions = {hurdle: _solve(target, unseen, earned, group, hurdle) for hurdle in _HURDLES}

    def added(solution: Solution) -> Floats:
        counts = solution.meets_goal & (sizes >= _FEWEST_IN_GROUP) & problem.is_calibrated
        more = (target.gain(solution.totals) - to_beat).clip(0)
        return np.asarray(counts * more * target.today[:, problem.goal.objective.column])

    hurdle = max(solutions, key=lambda one: added(solutions[one]).sum())
    gains = added(solutions[hurdle]) > 0
    if not gains.any():
        return None
    found = [
        Prices.of(Earnings(*row)) for row in target.prices(solutions[hurdle].multipliers).tolist()
    ]
    *own, shared = (one if gained else None for one, gained in zip(found, gains, strict=True))
    if not problem.is_calibrated[-1]:
        shared = typical_prices(problem, found, ~gains)
    slopes, intercepts = _ridge(rows, labels, group, groups)
    segments = tuple(
        PredictorSegment(*key, prices, (intercept - intercepts[-1]).tolist())
        for key, prices, intercept in zip(problem.segments, own, intercepts, strict=False)
    )
    coefficients = np.vstack([slopes, intercepts[-1]]).tolist()
    predictor = Predictor(
        inputs.mean(axis=0).tolist(), spread.tolist(), coefficients, shared, hurdle, segments
    )
    changes, errors = labels[:, MEASURE_COUNT:], (labels - unseen)[:, MEASURE_COUNT:]
    return predictor, float(
        np.mean(1 - (errors**2).mean(axis=0) / changes.var(axis=0).clip(1e-300))
    )


def _labels(rows: Floats, responses: Floats, group: Ints, groups: int) -> Floats:
    """The logs of today's earnings, then each other step's change from those.

    Changes are relative to the predicted level, as the true one is unknown when serving.
    """
    today = responses[:, 0]
    logs = np.log(today + 0.01 * today.mean(axis=0) + 1e-12)
    slopes, intercepts = _ridge(rows, logs, group, groups)
    changes = (responses[:, 1:] - today[:, None]) / np.exp(rows @ slopes + intercepts[group])[
        :, None
    ]
    return np.hstack([logs, changes.reshape(len(rows), -1).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)])


def _ridge(rows: Floats, labels: Floats, group: Ints, groups: int) -> tuple[Floats, Floats]:
    """Slopes that all groups share, and an intercept for each. Levels are hardly penalised."""
    sizes = np.bincount(group, minlength=groups).clip(1)[:, None]
    row_means, label_means = (group_sums(one, group, groups) / sizes for one in (rows, labels))
    centred = rows - row_means[group]
    strength, axes = np.linalg.eigh(centred.T @ centred)
    penalty = np.where(np.arange(labels.shape[1]) < MEASURE_COUNT, 1.0, _PENALTY)
    slopes = axes @ (axes.T @ (centred.T @ labels) / (strength[:, None] + penalty))
    # A small or empty group takes the intercept of all.
    own, usual = label_means - row_means @ slopes, labels.mean(axis=0) - rows.mean(axis=0) @ slopes
    counts = np.bincount(group, minlength=groups)[:, None]
    return slopes, usual + (own - usual) * counts / (counts + _PRIOR_ROWS)


def _solve(
    target: Target, predictions: Floats, earned: Floats, group: Ints, hurdle: float
) -> Solution:
    """The prices at which picking by the predictions, as `WeightOnlyDecider` does, is best."""
    by_step = predictions.reshape(-1, STEPS, MEASURE_COUNT).copy()
    level, by_step[:, 0] = np.exp(by_step[:, :1]), hurdle
    by_step *= level
    by_step[..., TOTAL_REVENUE.column] += by_step[..., AD_REVENUE.column]
    tables = (one.reshape(-1, MEASURE_COUNT) for one in (earned, by_step))
    choices = Choices(np.arange(len(group) + 1) * STEPS, group, *tables)
    return solve_dual(target, choices.totals, np.full(len(target.today), _USUAL_GAIN))

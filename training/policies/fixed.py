"""One weight for each segment: the best that meets the goal. The paper's control."""

import numpy as np
from msgspec.structs import replace

from darwo.evaluation.lifts import group_sums
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import Floats, SegmentRule
from darwo.training.policies import Fitted
from darwo.training.problem import Problem

_STEPS = 700


def fit(problem: Problem) -> Fitted:
    placement, target = problem.placement, problem.target
    weights = np.linspace(placement.min_weight, placement.max_weight, _STEPS + 1).round(9)
    totals = totals_by_weight(problem, weights)
    gain = np.where(target.slack(totals).min(axis=2) < 0, 0, target.gain(totals))
    gains = (gain.max(axis=0) > 1e-9) & problem.is_calibrated
    *own, shared = (
        float(weight) if gained else None
        for weight, gained in zip(weights[gain.argmax(axis=0)], gains, strict=True)
    )
    segments = tuple(
        SegmentRule(*key, fixed_weight=weight, keeps_today=weight is None)
        for key, weight in zip(problem.segments, own, strict=True)
    )
    fixed_weight = placement.current_weight if shared is None else shared
    return Fitted(
        replace(
            problem.budget, fixed_weight=fixed_weight, keeps_today=shared is None, segments=segments
        )
    )


def totals_by_weight(problem: Problem, weights: Floats) -> Floats:
    """The earnings at each of these rising weights, by weight, group and measure."""
    options = problem.slate_options
    earned = options.earnings * problem.impressions.weights[options.impression, None]
    first = np.diff(options.impression, prepend=-1) != 0
    change = np.where(first[:, None], earned, np.diff(earned, axis=0, prepend=0))
    step, groups = np.where(first, 0, np.searchsorted(weights, options.start)), len(problem.traffic)
    steps = group_sums(
        change, step * groups + problem.group[options.impression], (len(weights) + 1) * groups
    )
    return steps.reshape(-1, groups, MEASURE_COUNT).cumsum(axis=0)[:-1]

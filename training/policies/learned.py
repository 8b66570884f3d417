"""Boosted trees propose the weight that `priced` would pick, and `priced` is the fallback."""

import numpy as np
from msgspec.structs import replace

from darwo.ranking.choice import REGRESSOR
from darwo.ranking.model import Regressor
from darwo.ranking.regressor import TRANSFORMED_KL
from darwo.training.boosting import boost
from darwo.training.calibrate import GoalOutOfReachError, calibrate
from darwo.training.examples import Examples
from darwo.training.policies import Fitted, priced
from darwo.training.problem import Problem

# The strictest check is used that still keeps this share of proposals. Later impressions keep less.
_KEPT = 0.6
_TOLERANCES = (0.0, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.02)


def fit(problem: Problem) -> Fitted:
    teacher = priced.fit(problem).rule
    shown = np.flatnonzero(problem.impressions.sizes)
    examples = Examples.of(problem, shown, problem.decide(teacher).weight[shown])
    levels = examples.encode_context(examples.weight)
    forest, regression = boost(
        "learned",
        examples.inputs[:, :TRANSFORMED_KL],
        examples.weight,
        rounds=40,
        max_depth=4,
        objective="reg:absoluteerror",
    )
    for tolerance in _TOLERANCES:
        rule = replace(teacher, regressor=Regressor(levels, forest), tolerance=tolerance)
        decisions = problem.decide(rule)
        if np.mean(decisions.source[shown] == REGRESSOR) >= _KEPT:
            break
    try:
        rule = calibrate(problem, lambda prices: replace(rule, prices=prices), decisions.proposal)
    except GoalOutOfReachError:
        strict = replace(rule, tolerance=0.0)
        rule = calibrate(problem, lambda prices: replace(strict, prices=prices), decisions.proposal)
    return Fitted(rule, regression)

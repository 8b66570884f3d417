"""Boosted trees propose the weight that `priced` would pick, and `priced` is the fallback."""

import numpy as np
from msgspec.structs import replace

from darwo.ranking.decision import REGRESSOR
from darwo.ranking.model import Floats, Ints, Regressor, Rule
from darwo.ranking.regressor import INTERACTIONS
from darwo.training.calibration.prices import calibrate, lowest_meeting
from darwo.training.policies import Fitted, priced
from darwo.training.policies.boosting import boost
from darwo.training.policies.examples import Examples
from darwo.training.problem import Problem

# The strictest check is used that still keeps this share of proposals. Later impressions keep less.
_KEPT = 0.6
_MOST_TOLERANCE = 0.05
"""As a share of the mean revenue of an impression."""


def fit(problem: Problem) -> Fitted:
    teacher = priced.fit(problem).rule
    shown = np.flatnonzero(problem.impressions.sizes)
    best = problem.decide(teacher).weight
    examples = Examples.of(problem, replace(teacher, tolerance=0.0), shown, best[shown])
    labels = _labels(problem, best, shown, examples.inputs[:, INTERACTIONS - 1])
    levels = examples.encode_context(labels)
    inputs = examples.inputs[:, :INTERACTIONS]
    forest, regression = boost(
        "learned",
        inputs,
        labels,
        rounds=30,
        max_depth=4,
        learning_rate=0.3,
        objective="reg:absoluteerror",
    )
    taught = replace(teacher, regressor=Regressor(levels, forest))
    usual_revenue = problem.target.guarded[1] / len(shown)

    def rule_at(leniency: float) -> Rule:
        return replace(taught, tolerance=float(_MOST_TOLERANCE * usual_revenue * leniency**3))

    def kept(leniency: float) -> float:
        return float(np.mean(problem.decide(rule_at(leniency)).source[shown] == REGRESSOR))

    rule = rule_at(lowest_meeting(lambda leniency: kept(leniency) - _KEPT))
    calibrated = calibrate(problem, lambda prices: replace(rule, prices=prices), teacher.prices)
    return Fitted(calibrated, regression)


def _labels(problem: Problem, best: Floats, shown: Ints, best_probe: Floats) -> Floats:
    """Any weight in the best slate's range is right, so take the one that is easiest to learn."""
    slate_options, labels = problem.slate_options, best.copy()
    chosen = np.flatnonzero(slate_options.weight == best[slate_options.impression])
    impression, start, end = (
        slate_options.impression[chosen],
        slate_options.start[chosen],
        slate_options.end[chosen],
    )
    probe, margin = best_probe[np.searchsorted(shown, impression)], (end - start) / 20
    labels[impression] = np.clip(probe, start + margin, end - margin)
    return labels[shown]

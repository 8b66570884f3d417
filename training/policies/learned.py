"""Boosted trees propose the weight that `priced` would pick, and `priced` is the fallback."""

import numpy as np
from msgspec.structs import replace

from darwo.ranking.decision import REGRESSOR, SEARCH
from darwo.ranking.measures import TOTAL_REVENUE
from darwo.ranking.model import Floats, Ints, Regressor, Rule
from darwo.ranking.parallel import decide_on_every_core
from darwo.ranking.regressor import INTERACTIONS
from darwo.training.calibration.prices import calibrate
from darwo.training.policies import Fitted, fit_policy
from darwo.training.policies.boosting import boost
from darwo.training.policies.examples import Examples
from darwo.training.problem import Problem

# The strictest check is used that still keeps this share of proposals. Later impressions keep less.
_KEPT = 0.6
_MOST_TOLERANCE = 0.05
"""As a share of the mean revenue of an impression in its segment."""
_TRIED_IMPRESSIONS, _BISECTIONS = 3000, 9


def fit(problem: Problem) -> Fitted:
    teacher = fit_policy(problem, "priced").rule
    taught = problem.decide(teacher)
    searched = np.flatnonzero(taught.source == SEARCH)
    if not len(searched):
        return Fitted(teacher)
    examples = Examples.of(
        problem, _tolerating(problem, teacher, 0), searched, taught.weight[searched]
    )
    labels = _labels(problem, taught.weight, searched, examples.inputs[:, INTERACTIONS - 1])
    levels = examples.encode_context(labels)
    forest, regression = boost(
        "learned",
        examples.inputs[:, :INTERACTIONS],
        labels,
        rounds=30,
        max_depth=4,
        learning_rate=0.3,
        objective="reg:absoluteerror",
    )
    rule = _strictest_check(
        problem, replace(teacher, regressor=Regressor(levels, forest)), searched
    )
    return Fitted(calibrate(problem, rule), regression)


def _tolerating(problem: Problem, rule: Rule, share: float) -> Rule:
    revenue = problem.target.today[:, TOTAL_REVENUE.column]
    usual = revenue / problem.traffic.clip(1e-12)
    if not problem.is_calibrated[-1]:
        usual[-1] = revenue.sum() / problem.traffic.sum()
    *own, shared = (share * usual).tolist()
    segments = tuple(
        replace(segment, tolerance=money) for segment, money in zip(rule.segments, own, strict=True)
    )
    return replace(rule, tolerance=shared, segments=segments)


def _strictest_check(problem: Problem, rule: Rule, searched: Ints) -> Rule:
    """By bisection. What one check keeps, a laxer one keeps too, so few are decided again."""
    unsettled = searched[:: len(searched) // _TRIED_IMPRESSIONS + 1]
    strict, lenient, surely_kept, tried = 0.0, 1.0, 0, len(unsettled)
    for _ in range(_BISECTIONS):
        middle = (strict + lenient) / 2
        model = problem.model(_tolerating(problem, rule, _MOST_TOLERANCE * middle**3))
        sample, slots = problem.impressions.take(unsettled), problem.baseline.slots[unsettled]
        is_kept = decide_on_every_core(model, sample, slots).source == REGRESSOR
        if (kept := surely_kept + int(is_kept.sum())) / tried >= _KEPT:
            lenient, unsettled = middle, unsettled[is_kept]
        else:
            strict, unsettled, surely_kept = middle, unsettled[~is_kept], kept
    return _tolerating(problem, rule, _MOST_TOLERANCE * lenient**3)


def _labels(problem: Problem, best: Floats, searched: Ints, best_probe: Floats) -> Floats:
    """Any weight in the best slate's range is right, so take the one that is easiest to learn."""
    options, labels, probes = problem.slate_options, best.copy(), best.copy()
    probes[searched] = best_probe
    chosen = np.flatnonzero(options.weight == best[options.impression])
    impression, start, end = options.impression[chosen], options.start[chosen], options.end[chosen]
    margin = (end - start) / 20
    labels[impression] = np.clip(probes[impression], start + margin, end - margin)
    return labels[searched]

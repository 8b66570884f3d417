"""Fitting /weight, which sees no candidates and so cannot check its answer."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from darwo.evaluation.gate import gate_failures
from darwo.evaluation.lifts import Change, Evaluation, earnings_lifts
from darwo.ranking.aggregates import AGGREGATE_COUNT
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Goal, Predictor, Rule, WeightOnly
from darwo.ranking.profile import profiles, responses_of
from darwo.ranking.weight_only import CompiledPredictor, as_history, pick
from darwo.training.policies import fit_policy
from darwo.training.problem import Problem
from darwo.training.weight_only.predictor import earnings_at, fit_predictor

if TYPE_CHECKING:
    from darwo.feature_repo.snapshots import Snapshots

_KEPT_GAIN = 0.75
"""A refitted predictor replaces the judged one only if it shows this share of its gain."""
_SOURCES = {"history": ("seed", "category"), "features": ("features",)}


class WeightOnlyFit(NamedTuple):
    weight_only: WeightOnly
    changes: dict[str, Change]
    """On the holdout: from the store's `history`, and from the request's `features`."""
    r2: dict[str, float]


class _Rows(NamedTuple):
    histories: dict[str, Floats]
    """For each predictor. NaN for the impressions that it would not be asked about."""
    responses: Floats
    fixed: Floats


def fit_weight_only(
    problem: Problem, holdout: Impressions, snapshots: "Snapshots"
) -> WeightOnlyFit:
    """Predictors that gain nothing, or that fail the gate on the holdout, are left out.

    Those that pass are fitted again with the holdout too, as their gain is limited by data.
    """
    fixed = fit_policy(problem, "fixed").rule
    earlier = _rows(problem, fixed, snapshots, problem.impressions)
    wanted = problem.settings.policy != "fixed"
    fitted = {name: _fit(name, problem.goal, 0.0, earlier) for name in earlier.histories if wanted}

    # Judged with the store as it was when the fit ended: nothing may push to it when serving.
    assert holdout.timestamp is not None
    frozen = replace(holdout, timestamp=np.full(len(holdout), holdout.timestamp.min()))
    later = _rows(problem, fixed, snapshots, holdout, frozen)
    kept: dict[str, tuple[Predictor, float]] = {}
    plain, changes = _evaluate(later, {}), {}
    for source, names in _SOURCES.items():
        tried = {name: one for name in names if (one := fitted.get(name))}
        found = _evaluate(later, {name: predictor for name, (predictor, _) in tried.items()})
        gain = (found.ad_revenue.value - plain.ad_revenue.value) / 100
        if gain > 0 and not gate_failures(found, problem.goal, problem.settings):
            for name, judged in tried.items():
                kept[name] = _fit(name, problem.goal, _KEPT_GAIN * gain, earlier, later) or judged
        else:
            found = plain
        changes[source] = Change(found.ad_revenue, found.purchases, found.total_revenue)
    assert fixed.fixed_weight is not None
    return WeightOnlyFit(
        WeightOnly(fixed.fixed_weight, {name: predictor for name, (predictor, _) in kept.items()}),
        changes,
        {name: r2 for name, (_, r2) in kept.items()},
    )


def _fit(name: str, goal: Goal, gain: float, *parts: _Rows) -> tuple[Predictor, float] | None:
    """None unless, out of fold, it beats the fixed weight by this share."""
    histories = np.concatenate([part.histories[name] for part in parts])
    known = ~np.isnan(histories[:, 0])
    responses = np.concatenate([part.responses for part in parts])[known]
    to_beat = (1 + gain) * np.concatenate([part.fixed for part in parts])[known, 0].sum()
    return fit_predictor(histories[known], responses, goal, to_beat)


def _rows(
    problem: Problem,
    fixed: Rule,
    snapshots: "Snapshots",
    impressions: Impressions,
    asked: Impressions | None = None,
) -> _Rows:
    impressions = impressions.filtered(problem.settings.quality_thresholds)
    profile = profiles(impressions, problem.placement)
    seed, category = snapshots.at(asked or impressions)
    category[~np.isnan(seed[:, 0])] = np.nan
    features = as_history(profile[:, :AGGREGATE_COUNT])
    return _Rows(
        {"features": features, "seed": seed, "category": category},
        responses_of(profile),
        Decider(problem.model(fixed)).decide_many(impressions).earnings,
    )


def _evaluate(rows: _Rows, predictors: dict[str, Predictor]) -> Evaluation:
    earnings = rows.fixed.copy()
    for name, predictor in predictors.items():
        known = ~np.isnan(rows.histories[name][:, 0])
        predicted = CompiledPredictor.of(predictor).predict(rows.histories[name][known])
        steps = pick(predicted, predictor.prices, predictor.hurdle)
        earnings[known] = earnings_at(rows.responses[known], steps)
    lifts = earnings_lifts(earnings, rows.responses[:, 0])
    return Evaluation(len(earnings), *lifts, breach_rate=0.0, fallback_rate=0.0)

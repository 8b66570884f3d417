"""Fitting /weight, which sees no candidates and so cannot check its answer."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from darwo.evaluation.gate import gate_failures
from darwo.evaluation.judging import judge_slates
from darwo.evaluation.lifts import Evaluation
from darwo.feature_repo.history import Observed
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Model, Predictor, WeightOnly
from darwo.ranking.profile import ladder, responses
from darwo.ranking.slate_options import slates_at
from darwo.ranking.weight_only import WeightOnlyDecider, as_history
from darwo.settings.todays_ranking import placement_of
from darwo.training.policies import fit_policy
from darwo.training.problem import Problem
from darwo.training.weight_only.predictor import Outcomes, fit_predictor

if TYPE_CHECKING:
    from darwo.feature_repo.snapshots import Snapshots

_SOURCES = {"history": ("seed", "category"), "features": ("features",)}


class WeightOnlyFit(NamedTuple):
    weight_only: WeightOnly
    changes: dict[str, Evaluation]
    """On the holdout: from the store's `history`, and from the request's `features`."""
    r2: dict[str, float]


def fit_weight_only(
    problem: Problem, holdout: Impressions, snapshots: "Snapshots"
) -> WeightOnlyFit:
    """What gains nothing, or fails the gate on the holdout, is left out."""
    later, fixed = problem.on(holdout), fit_policy(problem, "fixed").rule
    fixed_weight = None if fixed.keeps_today else fixed.fixed_weight
    plain = WeightOnly(fixed_weight, {}, "", placement_of(problem.settings), fixed.segments)
    model = replace(problem.model(fixed), weight_only=plain)
    stored, stored_later = _retrieved(snapshots, problem.impressions, holdout)
    fitted = {}
    if problem.settings.policy != "fixed":
        summaries, earned = responses(problem.baseline.batch, problem.placement)
        outcomes = Outcomes(earned, problem.earnings(fixed))
        for name, histories in ({"features": as_history(summaries)} | stored).items():
            if found := fit_predictor(problem, histories, outcomes):
                fitted[name] = found

    summaries, _ = responses(later.baseline.batch, later.placement)
    known = {"features": as_history(summaries)} | stored_later
    without, changes = _judge(model, {}, later, known), {}
    if without.of(problem.goal.objective).value and gate_failures(
        without, problem.goal, problem.settings
    ):
        plain = replace(plain, fixed_weight=None, segments=())
        model = replace(problem.today, rule=model.todays_ranking().rule, weight_only=plain)
        without = _judge(model, {}, later, known)
    kept: dict[str, Predictor] = {}
    for source, names in _SOURCES.items():
        tried = {name: fitted[name][0] for name in names if name in fitted}
        changes[source] = without
        if tried:
            judged, objective = _judge(model, tried, later, known), problem.goal.objective
            gains = judged.of(objective).value > without.of(objective).value
            if gains and not gate_failures(judged, problem.goal, problem.settings):
                changes[source], kept = judged, kept | tried
    r2 = {name: fitted[name][1] for name in kept}
    return WeightOnlyFit(replace(plain, predictors=kept), changes, r2)


def _retrieved(
    snapshots: "Snapshots", fit: Impressions, holdout: Impressions
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """What each predictor is given, for both at once. NaN where it would not be asked.

    The holdout gets the store as it was when the fit ended: nothing may push to it when serving.
    """
    assert fit.timestamp is not None
    assert holdout.timestamp is not None
    frozen = np.full(len(holdout), holdout.timestamp.min())
    asked = [
        Observed(times, one.marketplace, one.category, one.seed_item_id, np.empty((len(one), 0)))
        for one, times in ((fit, fit.timestamp), (holdout, frozen))
    ]
    seed, category = snapshots.at(Observed.concat(asked))
    category[~np.isnan(seed[:, 0])] = np.nan
    earlier, later = (
        {"seed": seed[rows], "category": category[rows]}
        for rows in (slice(len(fit)), slice(len(fit), None))
    )
    return earlier, later


def _judge(
    model: Model, predictors: dict[str, Predictor], later: Problem, known: dict[str, Floats]
) -> Evaluation:
    decider = WeightOnlyDecider(
        replace(model, weight_only=replace(model.weight_only, predictors=predictors))
    )
    baseline, (segment, keys) = later.baseline, later.impressions.segments
    weights, steps_weights = baseline.decide(model).weight.copy(), ladder(model.placement)
    for name in predictors:
        for place, key in enumerate(keys):
            rows = np.flatnonzero((segment == place) & ~np.isnan(known[name][:, 0]))
            if (steps := decider.steps(name, key, known[name][rows])) is not None:
                today = baseline.at_todays_weight.weight[rows]
                weights[rows] = np.where(steps > 0, steps_weights[steps], today)
    return judge_slates(
        slates_at(baseline.batch, weights, baseline.slates.shape[1]), baseline, model
    )

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import boxcox
from sklearn.linear_model import LinearRegression

from darwo.ranking.aggregates import AGGREGATE_COUNT
from darwo.ranking.decider import Decider
from darwo.ranking.model import Levels, Regressor
from darwo.ranking.regressor import INPUT_COUNT, INTERACTIONS, TRANSFORMED_KL, transformed_kl
from darwo.training.policies import fit_policy
from darwo.training.policies.examples import Examples
from tests.ranking import oracle
from tests.training.problems import problem, traffic


@pytest.mark.parametrize("policy", ["gbt", "learned"])
def test_the_flattened_trees_predict_what_xgboost_does(policy):
    fitted = fit_policy(problem(), policy)
    booster = xgb.Booster(model_file=bytearray(fitted.regression.booster))
    decider, later = Decider(problem().model(fitted.rule)), traffic(1, 300)
    expected = booster.inplace_predict(decider.regressor_inputs(later)[:, : booster.num_features()])
    assert decider.decide_many(later).proposal == pytest.approx(expected, abs=1e-5)


def test_the_transform_is_box_cox():
    kl = np.array([0, 0.02, 3.0])
    assert transformed_kl(kl) == pytest.approx(boxcox(1 + kl, -5))


def test_ols_proposes_the_weight_at_which_scikit_learn_predicts_the_budget():
    examples, fitted = Examples.over_all_weights(problem()), fit_policy(problem(), "ols")
    plain = np.c_[examples.inputs[:, :AGGREGATE_COUNT], examples.inputs[:, INTERACTIONS:]]

    def design(weight):
        weight, dummies = weight[:, None], pd.get_dummies(examples.context())
        return np.c_[plain, dummies, weight, weight * plain[:, :AGGREGATE_COUNT]]

    target = examples.inputs[:, TRANSFORMED_KL]
    peer = LinearRegression(tol=1e-12).fit(design(examples.weight), target)
    assert fitted.regression.r2 == pytest.approx(peer.score(design(examples.weight), target), 1e-2)
    proposal = problem().decide(fitted.rule).proposal[examples.impression]
    usable = (proposal > 0) & (proposal < 7)
    predicted = peer.predict(design(np.where(usable, proposal, 0)))[usable]
    assert np.median(np.abs(predicted - boxcox(1 + fitted.rule.kl_budget, -5))) < 1e-3


@pytest.mark.parametrize(("excess", "slope", "weight"), [(-1, -1, 7), (1, 0, 0), (-9, 1, 7)])
def test_ols_guards_a_slope_that_is_not_positive_and_clips(excess, slope, weight):
    coefficients = [0.0] * INPUT_COUNT + [excess, slope] + [0.0] * AGGREGATE_COUNT
    model = oracle.model_with(kl_budget=9.0, regressor=Regressor(Levels(), None, coefficients))
    decision = Decider(model).decide(["a"], *np.full((3, 1), 0.1), category="unseen")
    assert (decision.weight, decision.source) == (pytest.approx(weight, abs=1e-3), "regressor")

import re
from dataclasses import replace

import numpy as np
import pytest

from darwo.evaluation.judging import evaluate
from darwo.ranking.model import Rule
from darwo.settings.schema import Settings
from darwo.training.calibration.prices import GoalOutOfReachError
from darwo.training.fit import fit_model
from darwo.training.policies.fixed import totals_by_weight
from darwo.training.problem import Problem
from tests.training.problems import problem, traffic


def test_a_relaxed_goal_is_spent_on_ad_revenue():
    strict, relaxed = (
        evaluate(fit_model(problem(max_purchase_loss=loss), "priced"), traffic(0))
        for loss in (0, 2)
    )
    assert -2 <= relaxed.purchases.value < -1.8
    assert relaxed.ad_revenue.value > strict.ad_revenue.value


def test_a_goal_out_of_reach_names_a_goal_that_works():
    with pytest.raises(GoalOutOfReachError, match="--max-revenue-loss") as refusal:
        fit_model(problem(kl_budget=0.001), "priced")
    advice = {
        o.replace("-", "_"): float(n)
        for o, n in re.findall(r"--(\S+) (\d+\.\d+)", str(refusal.value))
    }
    budget = advice.pop("kl_budget")
    assert fit_model(problem(kl_budget=0.001, **advice), "priced").rule.kl_budget == 0.001
    assert fit_model(problem(kl_budget=budget), "priced").rule.kl_budget == budget


def test_totals_by_weight_equal_ranking_at_each():
    weights = np.array([0.01, 0.25, 3.3, 6.9])
    expected = [
        problem().by_group(problem().earnings(Rule(0.1, fixed_weight=weight))) for weight in weights
    ]
    assert totals_by_weight(problem(), weights) == pytest.approx(np.array(expected))


def test_the_default_budgets():
    assert np.mean(
        problem().baseline.at_todays_weight.kl <= problem().budget.kl_budget
    ) == pytest.approx(0.9, abs=0.002)
    at_each = [problem().decide(Rule(0.1, fixed_weight=w)).kl for w in np.arange(0.05, 7, 0.1)]
    assert problem().paper_kl_budget == pytest.approx(np.median(at_each), rel=0.02)


def test_impressions_that_a_filter_empties_do_not_shrink_the_budget():
    impressions = traffic(0)
    quality = np.where(impressions.owners % 20 == 0, 1.0, 0.0)
    strict = Problem(
        replace(impressions, quality=quality), Settings(quality_thresholds={"quality": 0.5})
    )
    assert strict.budget.kl_budget == pytest.approx(
        np.quantile(problem().baseline.at_todays_weight.kl[::20], 0.9), rel=1e-3
    )

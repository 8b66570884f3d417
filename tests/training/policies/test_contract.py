"""What every policy must do. A new one is tested by being listed."""

from functools import cache

import msgspec
import numpy as np
import pytest

from darwo.evaluation.judging import evaluate
from darwo.ranking.batch import batch_of
from darwo.ranking.decider import Decider
from darwo.ranking.slate_options import slate_options
from darwo.registry.stored import decode_model
from darwo.settings.schema import Settings
from darwo.training.fit import fit_model
from darwo.training.policies import PAPERS, POLICIES
from darwo.training.problem import Problem
from tests.ranking import oracle
from tests.training.problems import problem, traffic


@cache
def fitted(policy):
    return fit_model(problem(), policy)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_stored_model_shows_the_top_slate_and_keeps_the_budget_if_a_weight_can(policy):
    model, later = fitted(policy), traffic(1, 300)
    assert decode_model(msgspec.json.encode(model)) == model
    decisions = Decider(model).decide_many(later)
    for i, (weight, bonus) in enumerate(zip(decisions.weight, decisions.bonus, strict=True)):
        top = oracle.top(*later.take(np.array([i])).numbers[:3], weight, bonus)
        assert list(decisions.slate[i, : len(top)] - later.offsets[i]) == top
        assert 0 <= weight <= 7
    if policy != "fixed":
        slates = slate_options(batch_of(model, later))
        assert decisions.within_budget[slates.impression[slates.kl <= model.rule.kl_budget]].all()


@pytest.mark.parametrize("policy", [name for name in POLICIES if name not in PAPERS])
def test_a_calibrated_policy_meets_the_goal(policy):
    found = evaluate(fitted(policy), traffic(0))
    assert min(found.ad_revenue.value, found.purchases.value, found.total_revenue.value) >= -1e-9


@pytest.mark.parametrize("policy", POLICIES)
def test_a_log_with_nothing_to_choose_between(policy):
    lists = [(np.array([10.0]), np.array([0.1]), np.array([0.05]))] * 60
    impressions = oracle.impressions_of(lists, np.random.default_rng(0))
    found = evaluate(fit_model(Problem(impressions, Settings()), policy), impressions)
    assert (found.ad_revenue.value, found.breach_rate) == (0, 0)


def test_each_of_ours_gains_on_fresh_traffic_and_learned_keeps_half_its_proposals():
    found = {name: evaluate(fitted(name), traffic(1)) for name in ("learned", "priced", "bonus")}
    assert 5 < found["learned"].ad_revenue.value < found["bonus"].ad_revenue.value
    assert 5 < found["priced"].ad_revenue.value < found["bonus"].ad_revenue.value
    assert found["learned"].fallback_rate < 0.5
    assert found["bonus"].breach_rate == 0

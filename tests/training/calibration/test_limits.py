from itertools import permutations

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.linalg import block_diag
from scipy.optimize import linprog

from darwo.evaluation.correction import adverse_correction
from darwo.evaluation.judging import judge
from darwo.ranking.model import Prices, Rule
from darwo.settings.schema import Settings
from darwo.training.calibration.limits import best_slates, limits
from darwo.training.fit import fit_model
from darwo.training.problem import Problem
from tests.ranking import oracle
from tests.training.problems import problem, traffic


def by_linear_programme(choices, small):
    """The most ad revenue from any mix of each impression's slates."""
    _, ad, sold, total, _ = np.concatenate(choices).T
    one_each = block_diag(*(np.ones((1, len(slates))) for slates in choices))
    best = linprog(
        -ad, [-sold, -total], -small.target.today[0, 1:3], one_each, np.ones(len(choices))
    )
    return 100 * (-best.fun / small.target.today[0, 0] - 1)


@pytest.mark.parametrize("seed", range(3))
def test_both_limits_equal_a_linear_programme_over_every_slate(seed):
    rng = np.random.default_rng(seed)
    lists = [oracle.random_candidates(rng, 4) for _ in range(40)]
    small = Problem(oracle.impressions_of(lists, rng), Settings())
    budget = small.current_kl(1.0)
    by_weight = [
        slates[slates[:, 0] <= budget] for slates in (oracle.every_slate(*c) for c in lists)
    ]
    by_order = [
        np.array([oracle.measure(*c, list(p)) for p in permutations(range(4))]) for c in lists
    ]
    found = limits(small, Rule(budget))
    for limit, choices in ((found.weight, by_weight), (found.slate, by_order)):
        exact = by_linear_programme(choices, small)
        assert exact - 1e-6 <= limit <= exact + 0.02


@pytest.mark.parametrize("maximize", ["ad_revenue", "total_revenue"])
def test_any_objective_and_a_guard_on_gmv_equal_a_linear_programme(maximize):
    rng = np.random.default_rng(5)
    lists = [oracle.random_candidates(rng, 8) for _ in range(120)]
    settings = Settings(maximize=maximize, max_gmv_loss=0.2, max_purchase_loss=0.1, kl_budget=99)
    small = Problem(oracle.impressions_of(lists, rng), settings)
    choices = [oracle.every_slate(*candidates)[:, 1:] for candidates in lists]
    earned, today = np.concatenate(choices).T, small.target.today[0]
    objective = small.goal.objective.column
    one_each = block_diag(*(np.ones((1, len(slates))) for slates in choices))
    least = today[1:] * [0.999, 1, 0.998]
    best = linprog(-earned[objective], -earned[1:], -least, one_each, np.ones(len(choices)))
    exact = 100 * (-best.fun / today[objective] - 1)
    assert limits(small, small.budget).weight == pytest.approx(exact, abs=0.02)

    large = Problem(traffic(0), Settings(maximize=maximize, max_gmv_loss=2))
    found = judge(fit_model(large, "priced"), large.baseline)
    assert -2 <= found.gmv.value < -1.8
    assert found.of(large.goal.objective).value > 0.93 * limits(large, large.budget).weight


def test_the_best_slates_under_a_correction_are_the_best_of_every_order():
    rng, settings = np.random.default_rng(0), Settings(slots=2)
    given = oracle.impressions_of([oracle.random_candidates(rng, 4) for _ in range(30)], rng)
    today = replace(Problem(given, settings).today, correction=adverse_correction())
    small, prices = Problem(given, settings, today), Prices(purchase=2.0, organic=0.5)
    orders = (given.offsets[:-1, None] + order for order in permutations(range(4), 2))
    earned = np.array([small.baseline.earnings_of(slates) for slates in orders])
    best = earned[(earned @ prices.vector).argmax(axis=0), np.arange(30)]
    assert best_slates(small, Rule(0.0, prices=prices)) == pytest.approx(best)


def test_there_is_no_limit_where_nothing_meets_the_goal():
    assert limits(problem(), Rule(0.0001)).weight is None

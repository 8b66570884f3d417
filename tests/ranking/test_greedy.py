import numpy as np
import pytest
from hypothesis import given, settings

import darwo
from tests.ranking import oracle


@settings(max_examples=200)
@given(oracle.candidates, oracle.budgets)
def test_no_weight_earns_more_within_the_budget(candidates, budget):
    found = darwo.best_weight(*candidates, kl_budget=budget)
    kl, ad_revenue, *_ = oracle.measure(*candidates, oracle.top(*candidates, found.weight))
    assert (found.kl, found.ad_revenue) == pytest.approx((kl, ad_revenue), abs=1e-12)
    slates = oracle.every_slate(*candidates)
    allowed = slates[slates[:, 0] <= budget + 1e-14]
    if len(allowed):
        assert found.within_budget
        assert ad_revenue == pytest.approx(allowed[:, 1].max())
    else:
        assert kl <= slates[:, 0].min() + 1e-12
        assert found.within_budget == (kl <= budget + 1e-14)


@given(oracle.without_ties, oracle.budgets)
def test_the_weight_lies_inside_its_range(candidates, budget):
    weight = darwo.best_weight(*candidates, kl_budget=budget).weight
    assert oracle.top(*candidates, weight - 1e-8) == oracle.top(*candidates, weight + 1e-8)


def test_a_tie_at_weight_zero_can_be_the_only_way_to_keep_the_budget():
    found = darwo.best_weight([10, 20], [0.04, 0.02], [0.01, 0.2], kl_budget=0)
    assert found[:3] == (0, 0, True)


def test_no_candidates_give_the_current_weight():
    assert darwo.best_weight([], [], [])[:3] == (0.25, 0, True)


def test_a_crowd_in_which_every_candidate_leads_somewhere():
    tangent = np.linspace(0.01, 7, 3000)
    price, ad_rate = 50 - tangent**2, 0.02 * tangent / (50 - tangent**2)
    ptr = np.full(len(price), 0.01)
    found = darwo.best_weight(price, ptr, ad_rate, fee_rate=0.01)
    assert oracle.top(price, ptr, ad_rate, found.weight, fee_rate=0.01) == [*range(2999, 2993, -1)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, np.nan], [0.1, 0.1], [0, 0]), r"price\[1\]"),
        (([np.inf], [0.1], [0]), "price"),
        (([1], [1.5], [0]), "ptr"),
        (([1], [0.1], [6]), "ad_rate.*fraction"),
        (([1, 2], [0.1], [0]), "same length"),
        ((["cheap"], [0.1], [0]), "numbers"),
        (([1], [0.1], [0], np.nan), "kl_budget"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        darwo.best_weight(*arguments)

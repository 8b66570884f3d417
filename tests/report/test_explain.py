from itertools import groupby, pairwise

import numpy as np
import pytest
from msgspec.structs import replace

import darwo
from darwo.evaluation.lifts import outcomes
from darwo.ranking.model import Forest, Levels, Prices, Regressor, Rule
from darwo.report.drawing import drawn
from darwo.report.explain import explain
from darwo.report.explain_output import plot, reason
from tests.projects import PLACEMENT, plain_model, simulated


def impression(index=3):
    return simulated().take(np.array([index]))


def always_proposing(weight):
    return Regressor(Levels(), Forest(1, [0], [0.0], [weight, weight]))


def test_the_slates_are_those_of_a_fine_grid():
    one = impression()
    found, ids = explain(plain_model(Rule(0.1)), one), np.array(one.item_id)
    weights = np.linspace(1e-6, 7, 20_000)[:, None]
    tops = np.argsort(-one.ptr * one.price * (0.13 + weights * one.ad_rate))[:, :6].tolist()
    on_grid = [rows for rows, _ in groupby(tops)]
    assert [slate.slate for slate in found.slates] == [ids[rows].tolist() for rows in on_grid]
    assert all(low.max_weight == high.min_weight for low, high in pairwise(found.slates))
    best_ptr = np.sort(one.ptr)[::-1][:6]
    kls = [darwo.kl_divergence(best_ptr, one.ptr[rows]) for rows in on_grid]
    assert [slate.kl for slate in found.slates] == pytest.approx(kls)
    assert [one.min_weight <= 0.25 < one.max_weight for one in found.slates if one.current] == [
        True
    ]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (Rule(0.1, fixed_weight=2.0), "gives every impression this weight"),
        (Rule(9.0), "the most ad revenue"),
        (Rule(9.0, Prices(2.0, 0.5)), "the highest value"),
        (Rule(0.0), "No weight keeps the budget"),
        (Rule(0.0, bonus_weights=(1.0,)), "with or without a bonus"),
        (Rule(9.0, regressor=always_proposing(9.0)), "clipped to 7. Its slate keeps the budget"),
        (Rule(9.0, regressor=always_proposing(np.inf)), "with the weight, and proposed 7. Its"),
        (Rule(0.0, regressor=always_proposing(1.0)), "is over the budget"),
        (Rule(9.0, regressor=always_proposing(0.0), tolerance=0.0), "might be worth more"),
    ],
)
def test_the_chosen_slate_is_the_one_served_and_the_reason_fits(rule, said):
    model = plain_model(rule)
    found = explain(model, impression())
    (served,) = outcomes(model, impression()).to_table().to_pylist()
    assert [slate.slate for slate in found.slates if slate.chosen] == [served["slate"]]
    assert (found.weight, found.chosen.kl) == pytest.approx((served["weight"], served["kl"]))
    assert said in reason(found, model)


def test_a_proposal_clipped_to_where_two_scores_cross_is_explained():
    crossing = explain(plain_model(), impression()).slates[2].max_weight
    placement = replace(PLACEMENT, current_weight=0.0, max_weight=crossing + 1e-12)
    model = plain_model(Rule(0.0, regressor=always_proposing(9.0)), placement=placement)
    assert "is over the budget" in reason(explain(model, impression()), model)


def test_an_impression_that_the_filter_empties_is_explained():
    model = plain_model(Rule(0.1), quality_thresholds={"quality": 2.0})
    found = explain(model, impression())
    assert found.chosen.slate == []
    assert "left no candidate" in reason(found, model)
    assert drawn("png", (4, 4), plot, found).startswith(b"\x89PNG")

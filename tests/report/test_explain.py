import dataclasses
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pytest
from msgspec.structs import replace

import darwo
from darwo.evaluation.correction import adverse_correction
from darwo.ranking.decider import Decider
from darwo.ranking.model import Forest, Levels, Prices, Regressor, Rule, SegmentRule, Strip
from darwo.report.drawing import drawn
from darwo.report.explain import explain
from darwo.report.explain_plot import plot
from darwo.report.explain_reason import reason
from tests.projects import PLACEMENT, plain_model, simulated


def impression(index=3):
    return dataclasses.replace(simulated().take(np.array([index])), position=None)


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
        (Rule(0.1, keeps_today=True), "nothing to gain"),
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
    (served,) = Decider(model).decide_many(impression()).to_table().to_pylist()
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


def shown_in_search(rows):
    one = impression()
    position = np.full(len(one.ptr), np.nan)
    position[rows] = np.arange(len(rows)) + 1
    return dataclasses.replace(one, position=position, placement=pa.array(["search"]))


def test_a_logged_slate_is_valued_by_its_placements_slots_prices_and_corrected_ptr():
    rows, seen = [5, 0, 9], np.array([1, 0.4, 0.2])
    one = shown_in_search(rows)
    own = SegmentRule("search", one.marketplace[0].as_py(), Prices(2.0, 0.5, 0.1))
    model = plain_model(
        Rule(0.0, allows_today=True, segments=(own,)),
        strips={"search": Strip(tuple(seen), 0.6)},
        correction=adverse_correction(),
    )
    found = explain(model, one)
    corrected = one.ptr * (one.ad_rate / np.exp(np.log(one.ad_rate).mean())) ** np.log2(0.9)
    sold, price = seen * corrected[rows], one.price[rows]
    worth = price * one.ad_rate[rows] + 2.0 + 0.5 * 0.13 * price + 0.1 * price
    assert found.logged.slate == one.item_id.take(rows).to_pylist()
    assert (found.logged.gmv, found.logged.value) == pytest.approx((sold @ price, sold @ worth))
    assert (found.slots, found.current_weight, found.prices) == (3, 0.6, own.prices)
    by_item = dict(zip(one.item_id.to_pylist(), corrected, strict=True))
    assert [item.corrected_ptr for item in found.items] == pytest.approx(
        [by_item[item.item_id] for item in found.items]
    )
    assert found.kl_budget == pytest.approx(next(one.kl for one in found.slates if one.current))
    weighted = [one for one in found.slates if one.within_budget and not one.logged]
    assert found.chosen.value == max(one.value for one in weighted)
    assert "Against the logged slate" in reason(found, model)


def test_a_logged_ad_that_the_filter_drops_is_still_shown():
    one = shown_in_search([5, 0, 9])
    one = dataclasses.replace(one, quality=1.0 * (np.arange(len(one.ptr)) != 0))
    found = explain(plain_model(Rule(0.1), quality_thresholds={"quality": 0.5}), one)
    assert found.logged.slate == one.item_id.take([5, 0, 9]).to_pylist()
    assert one.item_id[0].as_py() not in found.chosen.slate

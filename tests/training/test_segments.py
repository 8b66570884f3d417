from dataclasses import replace as changed
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.segments import lifts_by_segment, log_of
from benchmarks.truth import impressions_of, slates_of
from benchmarks.worlds import SHIFTS, traffic
from darwo.evaluation.gate import for_registry, gate_failures
from darwo.evaluation.judging import evaluate
from darwo.ranking.decider import Decider
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.settings.schema import Settings
from darwo.training import sampling
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from darwo.training.problem import Problem

MARKET = traffic(1500, 3)


@cache
def dataset():
    return load_dataset(log_of(6000), Settings(correct_ptr=False))


@cache
def fitted(policy="priced", **settings):
    return fit_model(dataset().problem(Settings(**settings)), policy)


@pytest.mark.parametrize("policy", ["fixed", "priced", "learned", "bonus"])
def test_every_segment_keeps_the_goal_where_it_was_fitted(policy):
    segments = evaluate(fitted(policy), dataset().fit).segments
    assert len(segments) == 8
    assert min(min(one.purchases.value, one.total_revenue.value) for one in segments) >= -1e-9


def test_prices_by_segment_hold_later_where_one_set_does_not():
    later = traffic(12_000, 9, SHIFTS["price-levels"])
    own, shared = (
        np.array([lifts for _, lifts in lifts_by_segment(model, later)])
        for model in (fitted(), fitted(goal_by_segment=False))
    )
    assert own[:, 0].min() > 2
    assert own[:, 1].min() > -1.5
    assert shared[:, 1].min() < -3


def test_the_gate_names_a_segment_that_clearly_misses():
    model = fitted(goal_by_segment=False)
    found = evaluate(model, dataset().fit)
    for judged in (found, for_registry(found, model.goal)):
        failures = gate_failures(judged, model.goal, Settings())
        assert any("item in AU" in one and "purchases" in one for one in failures)
    assert gate_failures(evaluate(fitted(), dataset().holdout), model.goal, Settings()) == []


def test_a_request_gets_its_placements_slots_or_fewer_and_an_unseen_one_the_shared_prices():
    decider, ids = Decider(fitted()), [str(item) for item in range(40)]
    columns = (MARKET.price[0], MARKET.ptr[0], MARKET.ad_rate[0])

    def slate(**context):
        return decider.decide(ids, *columns, **context).slate

    assert [len(slate(placement=name)) for name in ("item", "search", "new", "")] == [6, 3, 6, 6]
    assert [len(slate(placement="search", slots=count)) for count in (2, 5)] == [2, 3]
    assert fitted().rule.at(("search", "FR")).prices == fitted().rule.prices
    assert fitted().rule.prices.organic > 0
    today = WeightOnlyDecider(fitted().todays_ranking())
    assert [today.weigh(None, None, None, "US", name).weight for name in ("item", "search")] == [
        0.25,
        0.6,
    ]


def test_a_placement_that_training_never_told_apart_changes_no_decision():
    model = fit_model(load_dataset(MARKET.log(0), Settings()).problem(Settings()), "priced")
    assert model.rule.segments
    assert (slates_of(model, MARKET, "search") == slates_of(model, MARKET)).all()


@pytest.mark.parametrize("policy", ["priced", "learned", "bonus"])
def test_with_nothing_to_gain_it_gives_todays_ranking(policy):
    """A weight of 1 already gives the most total revenue."""
    model = fit_model(Problem(impressions_of(MARKET), Settings(current_weight=1)), policy)
    assert (slates_of(model, MARKET) == MARKET.slates(1)).all()


def test_todays_slate_is_allowed_unless_the_budget_was_set():
    problem = Problem(impressions_of(MARKET), Settings())
    soft, today = problem.decide(problem.budget), problem.baseline.at_todays_weight
    assert soft.within_budget.all()
    assert (soft.ad_revenue >= today.ad_revenue).all()
    assert (soft.kl <= np.maximum(problem.budget.kl_budget, today.kl)).all()
    assert not problem.decide(replace(problem.budget, allows_today=False)).within_budget.all()


def test_a_small_segment_of_a_large_log_gets_more_than_its_share_of_the_sample(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_IMPRESSIONS", 300)
    fit = load_dataset(MARKET.log(0), Settings()).fit
    is_small = np.asarray(fit.marketplace) == "AU"
    assert is_small.mean() > 0.15
    assert fit.weights[is_small].sum() == pytest.approx((MARKET.marketplace[:1050] == 3).sum())


def test_segments_too_small_to_calibrate_get_prices_at_their_own_level():
    def rare_and_dear(market):
        marketplace = np.where(np.arange(len(market.ptr)) % 60 == 0, 3, market.marketplace % 3)
        return changed(
            market,
            marketplace=marketplace,
            price=market.price * np.where(marketplace == 3, 4, 1)[:, None],
        )

    model = fit_model(
        Problem(impressions_of(traffic(4000, 0, rare_and_dear)), Settings()), "priced"
    )
    later = traffic(
        4000, 1, lambda t: changed(t, marketplace=0 * t.marketplace + 3, price=4 * t.price)
    )
    assert later.lifts(slates_of(model, later))[1] > -2.5

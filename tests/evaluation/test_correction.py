from dataclasses import replace as changed
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given
from msgspec.structs import replace
from sklearn.linear_model import PoissonRegressor

from benchmarks.truth import ALL_WRONG_PTR, impressions_of, slates_of, true_earnings
from benchmarks.worlds import USUAL_VIEWS, traffic
from darwo.evaluation.baseline import Baseline
from darwo.evaluation.correction import adverse_correction, correction_of
from darwo.evaluation.design import DesignMatrix
from darwo.evaluation.evidence import Evidence, gather_evidence, prior_precision
from darwo.evaluation.judging import if_adverse, judge
from darwo.evaluation.shown_ads import ShownAds
from darwo.ranking.decider import Decider
from darwo.ranking.model import Prices
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from darwo.training.problem import Problem
from tests.ranking import oracle

TODAY = assumed_ranking(Settings())


def busy(world, impressions=20_000, seed=0):
    """Ten times the usual purchases, so that a small log says as much as a large one."""
    market = traffic(impressions, seed, ALL_WRONG_PTR[world])
    return changed(market, truth=(10 * market.truth).clip(0, 1))


@cache
def ads_of(world):
    market = busy(world)
    bought = market.log(0)["purchased"].to_numpy(float)
    rows = market.slates() + 40 * np.arange(len(market.ptr))[:, None]
    return ShownAds.of(TODAY, changed(impressions_of(market), purchased=bought), rows)


@cache
def corrected(world):
    evidence = gather_evidence(ads_of(world), TODAY)
    return replace(TODAY, correction=correction_of(evidence, TODAY)), evidence


def test_the_likelihoods_mode_is_scikit_learns():
    ads, evidence = ads_of("adverse"), corrected("adverse")[1]
    design = DesignMatrix(ads, np.array(evidence.knots), evidence.terms)
    scale = prior_precision(evidence.terms) ** -0.5
    matrix = np.column_stack([design.times(column) for column in np.diag(scale)])
    exposure = USUAL_VIEWS[ads.slot] * ads.ptr
    peer = PoissonRegressor(alpha=1 / exposure.sum(), fit_intercept=False, solver="newton-cholesky")
    peer.fit(matrix, ads.purchased / exposure, exposure)
    mode = evidence.covariance() @ evidence.score
    assert mode == pytest.approx(peer.coef_ * scale, abs=0.02)


@pytest.mark.parametrize("world", ["adverse", "cliff", "overconfident", "by-marketplace"])
def test_the_goal_holds_in_truth_and_the_interval_holds_the_true_lift(world):
    later = traffic(6000, 1, ALL_WRONG_PTR[world])
    problem = Problem(impressions_of(later), Settings(), *corrected(world))
    model = fit_model(problem, "priced")
    ad_revenue, purchases, total_revenue = later.lifts(slates_of(model, later))
    assert ad_revenue > 1
    assert min(purchases, total_revenue) > -0.5
    printed = judge(model, problem.baseline).purchases
    assert printed.low < purchases < printed.high
    assert printed.margin < printed.high - printed.value


def test_an_honest_ptr_is_left_nearly_alone_and_steep_slots_are_found():
    assert np.abs(corrected("honest")[0].correction.coefficients[1:10]).max() < 0.03
    steep = corrected("steep-slots")[0].correction
    assert USUAL_VIEWS * steep.slot_factors[""] == pytest.approx(1 / np.arange(1, 7), abs=0.04)
    assert np.abs(steep.coefficients[1:4]).max() < 0.08


def test_evidence_from_two_logs_adds_up_and_survives_json():
    ads, whole = ads_of("adverse"), corrected("adverse")[0].correction
    is_early = np.arange(len(ads)) < len(ads) // 2
    stored = msgspec.json.encode(gather_evidence(ads.take(is_early), TODAY))
    both = gather_evidence(ads.take(~is_early), TODAY, msgspec.json.decode(stored, type=Evidence))
    assert both.purchases == whole.purchases
    assert correction_of(both, TODAY).coefficients[1] == pytest.approx(
        whole.coefficients[1], abs=0.02
    )


def test_late_orders_and_a_sample_that_favours_purchases_do_not_bend_it():
    ads, slope = ads_of("adverse"), corrected("adverse")[0].correction.coefficients[1]
    day = (np.arange(len(ads)) * 4 // len(ads)).astype(np.int32)
    luck = np.random.default_rng(0).random(len(ads))
    late = changed(ads, day=day, purchased=ads.purchased * ((day < 3) | (luck < 0.2)))
    sampled = changed(ads, weight=np.where(ads.purchased > 0, 1, 4).astype(np.float32))
    for one in (late, sampled.take((ads.purchased > 0) | (luck < 0.25))):
        found = correction_of(gather_evidence(one, TODAY), TODAY)
        assert found.coefficients[1] == pytest.approx(slope, abs=0.04)


def test_the_stress_test_is_a_market_where_twice_the_ad_rate_sells_a_tenth_less():
    market = traffic(1000, 2)
    impressions = impressions_of(market)
    model = fit_model(Problem(impressions, Settings()), "priced")
    # The correction's ad rates are relative to their impression's.
    relative = market.ad_rate / np.exp(np.log(market.ad_rate).mean(1, keepdims=True))
    adverse = changed(market, truth=market.ptr * 0.9 ** np.log2(relative))
    found = if_adverse(model, impressions)
    lifts = (found.ad_revenue.value, found.purchases.value, found.total_revenue.value)
    assert lifts == pytest.approx(adverse.lifts(slates_of(model, market)))
    valued = Baseline(replace(model, correction=adverse_correction()), impressions).earnings
    assert valued == pytest.approx(true_earnings(adverse, np.arange(1000), market.slates()))


@given(oracle.without_ties, oracle.budgets)
def test_a_correction_changes_what_a_slate_is_worth_and_not_how_a_weight_ranks(candidates, budget):
    ids = [f"{row:03}" for row in range(len(candidates[0]))]
    for bonus_weights in ((), (2.0,)):
        rule = {"kl_budget": budget, "prices": Prices(2, 0.5), "bonus_weights": bonus_weights}
        model = replace(oracle.model_with(**rule), correction=adverse_correction())
        decision = Decider(model).decide(ids, *candidates)
        top = oracle.top(*candidates, decision.weight, decision.bonus)
        assert decision.slate == [ids[row] for row in top]
        assert decision.kl == pytest.approx(oracle.measure(*candidates, top)[0], abs=1e-12)
        assert decision.within_budget or not bonus_weights


def test_orders_in_a_table_of_their_own_teach_the_same_and_few_purchases_teach_nothing():
    log = busy("adverse", 1000).log(0)
    orders = log.loc[log["purchased"] > 0, ["impression_id", "item_id"]]
    joined = load_dataset(log.drop(columns="purchased"), Settings(), outcomes=orders)
    assert joined.baseline.correction == load_dataset(log, Settings()).baseline.correction
    assert joined.baseline.correction.purchases == len(orders)
    assert load_dataset(log, Settings(correct_ptr=False)).baseline.correction is None
    assert load_dataset(log.assign(purchased=0), Settings()).baseline.correction is None


def test_purchased_as_one_or_blank_teaches_what_one_or_zero_does():
    log = busy("adverse", 1000).log(0)
    joined = log.assign(purchased=log["purchased"].where(log["purchased"] > 0))
    first, second = (load_dataset(one, Settings()).baseline.correction for one in (log, joined))
    assert first == second


def test_a_log_without_purchases_keeps_the_correction_in_service():
    log, serving = traffic(300, 4).log(0).drop(columns="purchased"), corrected("adverse")[0]
    dataset = load_dataset(log, Settings(), serving=serving)
    assert dataset.baseline.correction == serving.correction
    assert "kept" in dataset.notes[0]
    assert (
        load_dataset(log, Settings(correct_ptr=False), serving=serving).baseline.correction is None
    )

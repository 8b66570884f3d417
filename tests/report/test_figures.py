"""The report's figures, against answers worked out another way."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import linprog
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score

from darwo.evaluation.lifts import outcomes
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.model import Prices, Rule
from darwo.report.calibration import calibration
from darwo.report.curves import chosen_weights, fixed_weights, frontier
from darwo.report.ranks import ranks
from darwo.report.realised import Replay
from darwo.report.segments import Segments
from darwo.report.sensitivity import Sellers
from darwo.settings.schema import Settings
from darwo.training.calibration.limits import best_slates
from darwo.training.problem import Problem
from tests.projects import PLACEMENT, plain_model

BONUS = Rule(0.05, Prices(3.0, 0.3), bonus_weights=(1.0,))


def made_up(sizes, seed=0, **columns):
    rng, rows = np.random.default_rng(seed), sum(sizes)
    ptr = rng.uniform(0.01, 0.4, rows)
    drawn = {
        "price": rng.uniform(5, 50, rows),
        "ptr": ptr,
        "ad_rate": rng.uniform(0.01, 0.2, rows),
        "purchased": (rng.random(rows) < ptr) * 1.0,
    }
    ids, blank = pa.array(map(str, range(len(sizes)))), pa.array([""] * len(sizes))
    items = pa.array([f"{row:06}" for row in range(rows)])
    return Impressions(offsets_of(np.array(sizes)), ids, *[blank] * 4, items, **drawn | columns)


def test_ranks_begin_with_the_slate_whatever_ties_and_own_fees_there_are():
    rng, sizes = np.random.default_rng(1), [0, 1, 3, 6, 9, 9, 30] * 20
    choices = {"price": [0, 1, 2], "ptr": [0, 0.1, 0.2], "fee_rate": [np.nan, 0.2]}
    tied = {name: rng.choice(values, sum(sizes)) * 1.0 for name, values in choices.items()}
    decisions = outcomes(plain_model(BONUS), made_up(sizes, **tied))
    shown = decisions.slate >= 0
    assert (ranks(decisions, PLACEMENT)[decisions.slate[shown]] == shown.nonzero()[1] + 1).all()


def test_mrr_and_ndcg_match_scikit_learn():
    log = made_up([15] * 200)
    decisions = outcomes(plain_model(BONUS), log)
    found = Replay(outcomes(plain_model(), log), PLACEMENT).of(decisions).ranking
    price, ptr, ad_rate, bought = (
        column.reshape(200, 15) for column in (log.price, log.ptr, log.ad_rate, log.purchased)
    )
    weight, bonus = decisions.weight[:, None], decisions.bonus[:, None]
    scores = (ptr * (price * (0.13 + weight * ad_rate) + bonus))[bought.any(axis=1)]
    bought = bought[bought.any(axis=1)]
    assert found.ndcg_at_6 == pytest.approx(ndcg_score(bought, scores, k=6))
    assert found.ndcg_at_12 == pytest.approx(ndcg_score(bought, scores, k=12))
    first_bought = np.eye(15)[(scores * bought).argmax(axis=1)]
    assert found.mrr == pytest.approx(label_ranking_average_precision_score(first_bought, scores))


def test_realised_lifts_count_the_purchases_in_each_slate():
    log = made_up([12] * 150)
    today, other = outcomes(plain_model(), log), outcomes(plain_model(BONUS), log)

    def earned(decisions, worth):
        return ((log.purchased * worth)[decisions.slate] @ PLACEMENT.slot_weights).sum()

    found = Replay(today, PLACEMENT).of(other)
    for lift, worth in (
        (found.ad_revenue, log.price * log.ad_rate),
        (found.purchases, 1),
        (found.total_revenue, log.price * (log.ad_rate + 0.13)),
    ):
        assert lift.value == pytest.approx(100 * (earned(other, worth) / earned(today, worth) - 1))


def test_the_frontier_matches_a_linear_programme_over_every_slate():
    log = made_up([4] * 25)
    problem = Problem(log, Settings(slots=2, slot_weights=[1, 0.5], max_revenue_loss=0.5))
    rows = np.array(
        [4 * i + np.array(pair) for i in range(25) for pair in permutations(range(4), 2)]
    )
    ad, sold, total = (
        (log.ptr * worth)[rows] @ [1, 0.5]
        for worth in (log.price * log.ad_rate, 1, log.price * (log.ad_rate + 0.13))
    )
    ad_today, sold_today, fees_today = problem.current.earnings.sum(axis=0)
    found = frontier(problem, lambda prices: best_slates(problem, prices), (-3, 2))
    for change, limit in list(zip(found.purchases, found.ad_revenue, strict=True))[::15]:
        floors = np.array([sold_today * (1 + change / 100), (ad_today + fees_today) * 0.995])
        best = linprog(-ad, [-sold, -total], -floors, np.repeat(np.eye(25), 12, axis=1), [1] * 25)
        assert -1e-6 <= limit - 100 * (-best.fun / ad_today - 1) < 0.1


def test_the_fixed_weight_curve_is_what_each_weight_earns():
    problem = Problem(made_up([10] * 40), Settings())
    curve = fixed_weights(problem)
    earned = problem.decide(Rule(0.0, fixed_weight=curve.weight[70])).purchases.sum()
    assert curve.purchases[70] == pytest.approx(
        100 * (earned / problem.current.purchases.sum() - 1)
    )
    assert curve.ad_revenue[curve.weight.index(0.25)] == pytest.approx(0, abs=1e-9)


def test_chosen_weights_bin_every_impression():
    decisions = outcomes(plain_model(Rule(0.1)), made_up([10] * 400))
    found, low = chosen_weights(decisions, PLACEMENT), decisions.weight < 0.5
    assert (sum(found.share), found.share[0]) == pytest.approx((1, low.mean()))
    assert found.purchases[0] == pytest.approx(
        decisions.purchases[low].mean() / decisions.purchases.mean()
    )


def test_a_point_of_ad_rate_lifts_the_item_that_is_just_off_the_slate():
    # Equal ad rates leave the order of ptr x price. A point adds 1.7% to a score at weight 0.25.
    ptr = np.array([0.1] * 6 + [0.099, 0.05] + [0.001] * 4)
    log = made_up([12], ptr=ptr, price=np.full(12, 10.0), ad_rate=np.full(12, 0.05))
    found = Sellers(log, plain_model()).sensitivity(plain_model())
    assert (found.good.places, found.good.shown_before, found.good.shown_after) == (6, 0, 1)
    assert (found.poor.places, found.poor.shown_after) == (0, 0)
    assert Sellers(made_up([2, 1]), plain_model()).sensitivity(plain_model()) is None


def test_calibration_shows_a_ptr_that_is_too_high_and_skips_unknown_outcomes():
    log = made_up([10] * 2_000)
    purchased = np.where(np.arange(20_000) % 4, log.purchased, np.nan)
    found = calibration(outcomes(plain_model(), replace(log, ptr=2 * log.ptr, purchased=purchased)))
    assert sum(one.candidates for one in found.candidates.bins) == 15_000
    for one in found.candidates.bins:
        assert one.purchase_rate == pytest.approx(one.mean_ptr / 2, rel=0.2)
        assert one.low < one.purchase_rate < one.high < one.mean_ptr


def test_segments_rank_the_large_ones_and_pool_the_rest():
    names = np.r_[np.repeat([f"c{n}" for n in range(14)], 30), [f"rare{n}" for n in range(3_000)]]
    gain = np.r_[np.repeat(np.arange(14) / 100, 30), np.full(3_000, 0.5)]
    earned = np.column_stack([1 + gain, 1 - gain, np.ones(len(gain))])
    segments = Segments(pa.array(names), np.ones_like(earned), {"some": earned})
    found = segments.extremes("some")
    assert (found.count, found.judged) == (3_014, 14)
    firsts = (found.gain_most, found.gain_least, found.lose_most_purchases)
    assert [listed[0].name for listed in firsts] == ["c13", "c0", "c13"]
    assert found.gain_most[0].policies["some"].ad_revenue.value == pytest.approx(13)
    assert (segments.largest()[-1].name, segments.largest()[-1].impressions) == (None, 3_060)

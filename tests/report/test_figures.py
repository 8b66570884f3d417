"""The report's figures, against answers worked out another way."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import linprog
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score

from darwo.evaluation.baseline import Baseline
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.measures import AD_REVENUE
from darwo.ranking.model import Prices, Rule
from darwo.report.curves import chosen_weights, fixed_weights, frontier
from darwo.report.ranks import ranks
from darwo.report.realised import Replay
from darwo.report.segments import Breakdown
from darwo.report.sensitivity import Sellers
from darwo.settings.schema import Settings
from darwo.training.problem import Problem
from tests.projects import PLACEMENT, plain_model

BONUS = Rule(0.05, Prices(3.0, 0.3), bonus_weights=(1.0,))


def outcomes(model, log):
    return Decider(model).decide_many(log)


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
    assert (ranks(decisions, plain_model())[decisions.slate[shown]] == shown.nonzero()[1] + 1).all()


def test_mrr_and_ndcg_match_scikit_learn():
    log = made_up([15] * 200)
    decisions = outcomes(plain_model(BONUS), log)
    found = Replay(Baseline(plain_model(), log)).of(decisions).ranking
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

    found = Replay(Baseline(plain_model(), log)).of(other)
    for lift, worth in (
        (found.ad_revenue, log.price * log.ad_rate),
        (found.purchases, 1),
        (found.gmv, log.price),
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
    ad_today, sold_today, total_today, _ = problem.baseline.earnings.sum(axis=0)
    found = frontier(problem, None, (-3, 2))
    for change, limit in list(zip(found["purchases"], found["ad_revenue"], strict=True))[::15]:
        floors = np.array([sold_today * (1 + change / 100), total_today * 0.995])
        best = linprog(-ad, [-sold, -total], -floors, np.repeat(np.eye(25), 12, axis=1), [1] * 25)
        assert -1e-6 <= limit - 100 * (-best.fun / ad_today - 1) < 0.1


def test_the_fixed_weight_curve_is_what_each_weight_earns():
    problem = Problem(made_up([10] * 40), Settings())
    curve = fixed_weights(problem)
    earned = problem.decide(Rule(0.0, fixed_weight=curve["weight"][70])).purchases.sum()
    assert curve["purchases"][70] == pytest.approx(
        100 * (earned / problem.baseline.at_todays_weight.purchases.sum() - 1)
    )
    assert curve["ad_revenue"][curve["weight"].index(0.25)] == pytest.approx(0, abs=1e-9)


def test_chosen_weights_bin_every_impression():
    problem = Problem(made_up([10] * 400), Settings())
    decisions = problem.decide(Rule(0.1))
    found, low = chosen_weights(problem, decisions), decisions.weight < 0.5
    assert (sum(found["share"]), found["share"][0]) == pytest.approx((1, low.mean()))
    assert found["purchases"][0] == pytest.approx(
        decisions.purchases[low].mean() / decisions.purchases.mean()
    )


def test_a_point_of_ad_rate_lifts_the_item_that_is_just_off_the_slate():
    # Equal ad rates leave the order of ptr x price. A point adds 1.7% to a score at weight 0.25.
    ptr = np.array([0.1] * 6 + [0.099, 0.05] + [0.001] * 4)
    log = made_up([12], ptr=ptr, price=np.full(12, 10.0), ad_rate=np.full(12, 0.05))
    found = Sellers(Baseline(plain_model(), log)).sensitivity(plain_model())
    assert (found.good.places, found.good.shown_before, found.good.shown_after) == (6, 0, 1)
    assert (found.poor.places, found.poor.shown_after) == (0, 0)
    assert Sellers(Baseline(plain_model(), made_up([2, 1]))).sensitivity(plain_model()) is None


@pytest.mark.parametrize(("weight", "slots"), [(0.25, 6), (2.0, 6), (0.25, 10)])
def test_there_is_no_replay_where_only_shown_ads_could_be_bought(weight, slots):
    """Nor when the log has no positions, and what is assumed of them is wrong."""
    log = made_up([20] * 300)
    assert Replay.is_possible(Baseline(plain_model(), log))
    rank = ranks(outcomes(plain_model(Rule(0.0, fixed_weight=weight)), log), plain_model())
    seen = replace(log, purchased=log.purchased * (rank <= slots))
    assert not Replay.is_possible(Baseline(plain_model(), seen))


def test_segments_rank_the_large_ones_and_pool_the_rest():
    names = np.r_[np.repeat([f"c{n}" for n in range(14)], 30), [f"rare{n}" for n in range(3_000)]]
    gain = np.r_[np.repeat(np.arange(14) / 100, 30), np.full(3_000, 0.5)]
    one, count = np.ones(len(gain)), len(gain)
    # Each impression's second item sells less often, and brings more ad revenue.
    columns = {
        "ptr": (one, 1 - gain),
        "price": (one, one),
        "ad_rate": (one, (1 + gain) / (1 - gain)),
    }
    log = made_up([2] * count, **{name: 0.1 * np.ravel(two, "F") for name, two in columns.items()})
    baseline = Baseline(plain_model(), replace(log, position=np.tile([1, np.nan], count)))
    segments = Breakdown(pa.array(names), baseline, {"some": 2 * np.arange(count)[:, None] + 1})
    found = segments.extremes("some", AD_REVENUE)
    assert (found.count, found.judged) == (3_014, 14)
    firsts = (found.gain_most, found.gain_least, found.lose_most_purchases)
    assert [listed[0].name for listed in firsts] == ["c13", "c0", "c13"]
    assert found.gain_most[0].policies["some"].ad_revenue.value == pytest.approx(13)
    assert (segments.largest()[-1].name, segments.largest()[-1].impressions) == (None, 3_060)

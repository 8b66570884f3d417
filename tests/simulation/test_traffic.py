import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking
from darwo.simulation.scenarios import Scenario
from darwo.simulation.traffic import FEATURES, MARKETS, simulate, simulate_exploration


def frame(*args, **options):
    return pa.concat_tables(simulate(*args, **options)).to_pandas()


@pytest.fixture(scope="module")
def log():
    return frame(2_500, 1)


@pytest.mark.parametrize("market", MARKETS)
def test_every_market_gives_a_valid_log(market):
    log = frame(300, market=market)
    assert log.impression_id.nunique() == 300
    assert not log.duplicated(["impression_id", "item_id"]).any()
    assert (log.item_id != log.seed_item_id).all()
    assert log[["ptr", "ad_rate", "quality"]].stack().between(0, 1).all()
    assert (log.price > 0).all()
    assert log.timestamp.is_monotonic_increasing
    assert log.groupby("impression_id").size().mean() == pytest.approx(
        MARKETS[market].recall, rel=0.15
    )


def test_a_seed_repeats_its_log_and_features_do_not_change_it():
    assert frame(50, 3).equals(frame(50, 3, features=True).drop(columns=list(FEATURES)))


def test_chunks_hold_whole_impressions():
    first, second = (set(chunk["impression_id"].unique()) for chunk in simulate(2_001, 0))
    assert not first & second


def test_another_seed_is_fresh_traffic_in_the_same_market(log):
    other = frame(2_500, 2)
    assert not set(log.impression_id) & set(other.impression_id)
    prices = [part.groupby("item_id").price.median() for part in (log, other)]
    assert prices[0].corr(prices[1], method="spearman") > 0.95


def test_a_seed_items_recall_set_persists_and_drifts(log):
    popular = log.groupby("seed_item_id").impression_id.nunique().idxmax()
    rows = log[log.seed_item_id == popular]
    recalled = rows.groupby("impression_id", sort=False).item_id.agg(set).tolist()
    soon, late = (len(recalled[0] & recalled[i]) / len(recalled[0]) for i in (1, -1))
    assert 0.3 < late < soon < 1


def test_sellers_pass_their_ad_rate_on_and_sell_less(log):
    by_category = np.log(log[["price", "ptr", "ad_rate"]]).groupby(log.category)
    within = by_category.transform(lambda column: column - column.mean())
    assert within.ad_rate.corr(within.price) > 0.02
    assert within.ad_rate.corr(within.ptr) < -0.02


def test_only_todays_slate_is_shown_and_it_sells_as_ptr_and_its_slot_say(log):
    score = log.ptr * log.price * (0.13 + 0.25 * log.ad_rate)
    rank = score.groupby(log.impression_id).rank(ascending=False)
    assert log.position.equals(rank.where(rank <= 6))
    assert not log.purchased[log.position.isna()].any()
    for _, part in log.dropna().groupby(log.position > 2):
        chance = (part.ptr / np.log2(part.position + 1)).mean()
        assert stats.binomtest(int(part.purchased.sum()), len(part), chance).pvalue > 0.001


def test_a_wrong_ptr_changes_only_the_purchases_and_a_shift_the_candidates(log):
    adverse = frame(2_500, 1, scenario=Scenario(ptr_error="adverse"))
    assert adverse.drop(columns="purchased").equals(log.drop(columns="purchased"))
    change = adverse.purchased - log.purchased
    assert change[log.ad_rate > 0.09].sum() < 0 < change[log.ad_rate < 0.04].sum()
    dearer = frame(2_500, 1, scenario=Scenario(shift="dearer"))
    assert dearer.price.sum() == pytest.approx(1.4 * log.price.sum(), rel=1e-3)


def test_each_placement_in_the_settings_gets_impressions():
    settings = Settings(placements={"item": {}, "search": {"slots": 3, "current_weight": 0.6}})
    log = frame(40, scenario=Scenario(assumed_ranking(settings)))
    assert log.groupby("placement").position.max().to_dict() == {"item": 6, "search": 3}


def test_exploration_shuffles_the_slate():
    shown = pa.concat_tables(simulate_exploration(4_000, [1, 0.5, 0.25], market="high-rates"))
    slots = shown.to_pandas().groupby("position")
    assert stats.kruskal(*(rows.ptr for _, rows in slots)).pvalue > 0.001
    rates = slots.clicked.mean()
    assert (rates / rates[1]).tolist() == pytest.approx([1, 0.5, 0.25], abs=0.07)


def test_an_unknown_market_names_the_known_ones():
    with pytest.raises(InputError, match="general, commodity"):
        next(simulate(1, market="moon"))

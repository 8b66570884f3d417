import numpy as np
import pandas as pd
import pytest

from benchmarks.segments import log_of
from benchmarks.worlds import traffic
from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.training.dataset import load_dataset

MARKET = traffic(400, 0)


def logged(weight=0.6):
    return MARKET.log(0, MARKET.slates(weight))


def ranked(log, weight):
    score = log["ptr"] * log["price"] * (0.13 + weight * log["ad_rate"])
    return score.groupby(log["impression_id"], observed=True).rank(ascending=False)


def found(log, serving=None, **settings):
    today = load_dataset(log, Settings(**settings), serving=serving).today
    return [
        (one.marketplace, one.slots, one.slots_origin, one.weight, one.weight_origin)
        for one in today
    ]


def test_each_placement_has_the_slots_and_the_weight_that_it_shows():
    dataset = load_dataset(log_of(300), Settings())
    assert [(one.placement, one.slots, one.weight, one.reproduced) for one in dataset.today] == [
        ("item", 6, 0.25, 1),
        ("search", 3, 0.6, 1),
    ]


@pytest.mark.parametrize("weight", [0, 0.07, 1, 3.5])
def test_any_weight_is_found(weight):
    assert found(logged(weight)) == [(None, 6, "found", pytest.approx(weight, abs=0.003), "found")]


def test_a_marketplace_may_have_a_weight_of_its_own():
    weights = np.where(MARKET.marketplace == 1, 1.5, 0.4)
    assert found(logged(weights)) == [
        (None, 6, "found", 0.4, "found"),
        ("UK", 6, "found", 1.5, "found"),
    ]


def test_a_noisy_ranker_still_gives_about_its_weight_and_is_the_baseline():
    log = logged()
    noisy = log.assign(ptr=log["ptr"] * np.random.default_rng(0).lognormal(0, 0.15, len(log)))
    dataset = load_dataset(noisy, Settings(correct_ptr=False))
    assert dataset.today[0].reproduced < 0.2
    assert dataset.today[0].weight == pytest.approx(0.6, abs=0.3)
    shown = noisy[noisy["impression_id"].isin(dataset.fit.impression_id.to_pylist())].dropna()
    purchases = (shown["ptr"] / np.log2(shown["position"] + 1)).sum()
    assert dataset.problem(Settings()).target.today[:, 1].sum() == pytest.approx(purchases)


def test_a_position_on_every_candidate_is_a_rank():
    log = logged().assign(position=lambda log: ranked(log, 0.6))
    assert found(log) == [(None, 6, "assumed", 0.6, "found")]
    log.loc[::3999, "position"] = np.nan
    assert found(log)[0][1:3] == (6, "assumed")
    log = logged().assign(position=lambda log: ranked(log, 0.6))
    assert found(log, slots=4) == [(None, 4, "set", 0.6, "found")]


def test_only_the_order_of_positions_counts():
    assert found(logged().assign(position=lambda log: 3 * log["position"])) == found(logged())


def test_an_impression_that_showed_fewer_ads_gains_nothing_by_filling_the_rest():
    log = logged()
    is_narrow = log["impression_id"].cat.codes % 2 == 0
    log.loc[is_narrow & (log["position"] > 2).fillna(False), "position"] = pd.NA
    problem = load_dataset(log, Settings()).problem(Settings())
    assert set(problem.baseline.slots) == {2, 6}
    assert problem.earnings(problem.today.rule) == pytest.approx(problem.baseline.earnings)


def test_settings_override_the_log_and_defaults_are_called_assumed():
    assert found(logged(), current_weight=0.3) == [(None, 6, "found", 0.3, "set")]
    assert found(logged().drop(columns="position")) == [(None, 6, "assumed", 0.25, "assumed")]
    named = {"search": {"slots": 2, "current_weight": 1}}
    assert found(logged().assign(placement="search"), placements=named) == [
        (None, 2, "set", 1, "set")
    ]
    with pytest.raises(InputError, match="spells it 'Search'"):
        found(logged().assign(placement="Search"), placements=named)


def test_rows_that_darwo_served_keep_the_stored_baseline():
    serving = load_dataset(logged(), Settings()).baseline
    served = logged(np.random.default_rng(0).uniform(2, 5, 400)).assign(model_version="3")
    assert found(served, serving) == [(None, 6, "kept", 0.6, "kept")]
    problem = load_dataset(served, Settings(), serving=serving).problem(Settings())
    assert problem.earnings(problem.today.rule) == pytest.approx(problem.baseline.earnings)


def test_a_sample_weight_counts_as_that_many_impressions():
    log = logged()
    heavy = log[log["marketplace"] == "DE"]
    copies = heavy.assign(impression_id=heavy["impression_id"].astype(str) + "-copy")
    weighted = log.assign(sample_weight=np.where(log["marketplace"] == "DE", 2.0, 1.0))

    def totals(frame):
        dataset = load_dataset(frame, Settings(correct_ptr=False))
        problem = dataset.problem(Settings())
        return problem.target.today.sum(0) + problem.on(dataset.holdout).target.today.sum(0)

    assert totals(weighted) == pytest.approx(totals(pd.concat([log, copies])))


def test_ranks_with_gaps_or_beside_darwos_rows_do_not_become_slots():
    log = logged().assign(position=lambda log: ranked(log, 0.6), placement="item")
    log.loc[::480, "position"] = np.nan
    assert found(log, slots=4)[0][1:3] == (4, "set")
    serving = load_dataset(log, Settings()).baseline
    served = MARKET.log(1, day=1).assign(placement="item", model_version="1")
    assert found(pd.concat([log, served]), serving)[0][1] == 6


def test_what_was_assumed_is_still_called_so_at_the_next_training():
    log = logged().drop(columns="position")
    assert found(log, load_dataset(log, Settings()).baseline) == found(log)
    assert found(log, load_dataset(logged(), Settings()).baseline)[0][3:] == (0.6, "kept")


def test_a_ranker_that_no_weight_gives_stays_the_baseline_once_darwo_serves():
    theirs = load_dataset(MARKET.log(0, MARKET.slates(0.25, 0.5)), Settings(correct_ptr=False))
    served = logged(3).assign(model_version="1")
    later = load_dataset(served, Settings(correct_ptr=False), serving=theirs.baseline)
    before, after = (one.problem(Settings()).target.today.sum(0) for one in (theirs, later))
    assert after == pytest.approx(before, rel=0.015)


def test_a_weight_out_of_range_and_settings_that_do_not_apply_are_named():
    with pytest.raises(InputError, match=r"about 3.*max_weight"):
        found(logged(3), max_weight=2)
    log = logged().assign(placement="search")
    with pytest.raises(InputError, match="spells it 'search'"):
        found(log, placements={"serach": {"slots": 2}})
    notes = load_dataset(log, Settings(slots=4, placements={"cart": {"slots": 2}})).notes
    assert ["cart" in notes[0], "slots = 6" in notes[1]] == [True, True]

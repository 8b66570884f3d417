"""`darwo.steer`, against the truth of the market that it steers in."""

import os
from dataclasses import replace as replace_field

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import darwo
from benchmarks.steering.months import priced
from benchmarks.worlds import SHIFTS, selling, traffic
from darwo.errors import InputError
from darwo.ranking.model import Rule
from darwo.settings.schema import Settings
from darwo.training.problem import Problem
from darwo.training.steering import steer as steering
from darwo.training.steering.prices import MOST_TIMES, step_prices
from tests.training.steering.market import SHOCK, Market, fitted, impressions_of

STRONGLY_ADVERSE = selling(lambda t: 3 * (t.ad_rate / 0.06) ** -0.5)


def test_a_shock_is_stopped_in_one_step_and_then_repaid(project):
    market = Market(project)
    market.steer(market.serve(0, SHOCK))
    assert market.lifts[1] < -9
    for day in range(1, 9):
        step = market.steer(market.serve(day, SHOCK))
        assert market.lifts[0] > 0
        assert market.lifts[1] > -1
    assert abs(market.cumulative[1]) < 0.25
    assert step.cumulative["purchases"] == pytest.approx(market.cumulative[1])
    assert max(abs(one.cumulative["purchases"]) for one in step.segments) < 0.7
    assert step.champion == market.champion == "10"
    assert "Version 10 is the champion" in repr(step)
    assert not step.notes
    assert set(step.to_frame()["marketplace"]) == {"US", "UK", "DE", "AU"}


def test_each_served_impression_counts_once(project):
    """Through overlapping windows, a late file, a missed week, samples and other arms."""
    market = Market(project)
    first = market.serve(0, SHIFTS["dearer"])
    is_late = first["timestamp"].dt.hour.between(3, 8)
    assert market.steer(first[~is_late]).impressions == 1500
    assert market.steer(first[~is_late]).status == "repeat"

    second, totals = market.serve(1, SHOCK), market.totals.copy()
    others = market.serve(1, SHOCK, size=600).assign(
        impression_id=lambda log: "x" + log.impression_id
    )
    others["model_version"] = np.where(others["marketplace"] == "US", None, "77")
    market.totals = totals.copy()
    assert market.steer(first, second, others).impressions == 2500

    sampled = market.serve(9).assign(sample_weight=4.0)
    market.totals += 3 * (market.totals - totals)
    step = market.steer(first, second, sampled)
    assert step.impressions == 2000
    found = [step.cumulative[name] for name in ("ad_revenue", "purchases", "total_revenue")]
    assert found == pytest.approx(market.cumulative)


def scrambled(log):
    return log.assign(position=log["position"].array.take(np.arange(len(log)) ^ 7))


@pytest.mark.parametrize(
    ("spoil", "status", "cause"),
    [
        (lambda log: log[: 40 * 300], "thin", "300 new impressions"),
        (lambda log: log.assign(model_version=None), "thin", "`model_version`"),
        (lambda log: log.assign(timestamp=log.timestamp - pd.Timedelta("9D")), "stale", "trained"),
        (lambda log: log.assign(price=log.price * 100), "faulty", "`price`"),
        (lambda log: log.assign(ad_rate=log.ad_rate / 100), "faulty", "`ad_rate`"),
        (scrambled, "faulty", "`position`"),
    ],
)
def test_unfit_data_changes_nothing(project, spoil, status, cause):
    market = Market(project)
    step = market.steer(spoil(market.serve(0, SHOCK, size=1000)))
    assert (step.status, step.refused, market.champion) == (status, True, "1")
    assert cause in step.reason


def test_a_faulty_day_and_a_stray_date_do_not_spoil_later_steps(project):
    market = Market(project)
    first = market.serve(0)
    stray = first[:40].assign(impression_id="x", timestamp=pd.Timestamp("2090-01-01", tz="UTC"))
    assert market.steer(first, stray, since="2026-01-01").through.startswith("2026-03-01")
    totals, in_cents = market.totals.copy(), market.serve(1, priced(100))
    market.totals = totals
    step = market.steer(in_cents, market.serve(2))
    assert "Left out as faulty" in step.notes[0]
    assert step.cumulative["total_revenue"] == pytest.approx(market.cumulative[2], abs=0.3)
    for old in (first, in_cents):
        assert market.steer(old).status == "stale"


@pytest.mark.parametrize("column", ["position", "timestamp"])
def test_a_missing_column_is_named(project, column):
    market = Market(project)
    with pytest.raises(InputError, match=f"no `{column}`"):
        market.steer(market.serve(0, size=100).drop(columns=column))


@pytest.mark.parametrize("policy", ["fixed", "greedy"])
def test_a_policy_without_prices_is_left_alone(project, policy):
    market = Market(project, policy)
    assert market.steer(market.serve(0, size=600)).status == "no_prices"


def test_a_step_is_bounded(project):
    market = Market(project)
    old = market.registry.load("1").rule
    step = market.steer(market.serve(0, priced(3), SHOCK, size=3000))
    for own in step.segments:
        assert own.bounded
        assert (
            2 < own.prices.purchase / old.at(("", own.marketplace)).prices.purchase < MOST_TIMES * 2
        )


def test_a_jump_late_in_the_day_is_met_in_full(project):
    market = Market(project)
    calm, shocked = market.serve(0, size=4000), market.serve(0, SHOCK, size=4000)
    is_late = calm["timestamp"].dt.hour >= 14
    step = market.steer(calm[~is_late], shocked[is_late])
    assert step.segments[0].before["purchases"] < -8


def test_small_segments_meet_a_jump_in_full_though_calm_days_are_read_again(project):
    market = Market(project)
    calm = market.serve(0, size=6000)
    market.steer(calm)
    step = market.steer(calm, market.serve(1, SHOCK))
    assert step.before["purchases"] == pytest.approx(market.lifts[1], abs=0.5)
    assert max(one.before["purchases"] for one in step.segments) < -8


def test_a_shock_that_has_passed_does_not_set_the_prices(project):
    market = Market(project)
    logs = [market.serve(0, size=8000), market.serve(1, SHOCK, size=1200), market.serve(2)]
    step = market.steer(*logs)
    assert step.before["purchases"] == pytest.approx(market.lifts[1], abs=0.5)


def test_an_undone_step_is_not_taken_again_but_its_traffic_counts(project):
    market = Market(project)
    first = market.serve(0, SHOCK)
    market.steer(first)
    second = market.serve(1, SHOCK)
    darwo.rollback(project=project.root)
    again = market.steer(first)
    assert (again.status, market.champion) == ("repeat", "1")
    assert "rolled back" in again.reason
    step = market.steer(first, second)
    assert step.cumulative["purchases"] == pytest.approx(market.cumulative[1])


def test_of_two_at_once_the_later_changes_nothing(project, monkeypatch):
    market = Market(project)
    log, take_step = market.serve(0, SHOCK), steering.take_step

    def overtaken(*arguments):
        monkeypatch.undo()
        market.steer(log)
        return take_step(*arguments)

    monkeypatch.setattr(steering, "take_step", overtaken)
    step = market.steer(log)
    assert (step.status, step.refused, step.champion) == ("overtaken", False, "2")


def test_prices_that_are_right_make_no_version_and_keep_the_ledger(project):
    def nothing_to_gain(world):
        return replace_field(world, ad_rate=np.full(world.ad_rate.shape, 0.06))

    market = Market(project)
    market.steer(market.serve(0, nothing_to_gain))
    champion, log = market.champion, market.serve(1, nothing_to_gain)
    market.steer(log)
    for day in (2, 3):
        champion, log = market.champion, market.serve(day, nothing_to_gain)
        step = market.steer(log)
    assert (step.status, market.champion) == ("on_course", champion)
    assert step.cumulative["purchases"] == pytest.approx(market.cumulative[1])
    assert market.steer(log).status == "repeat"


def test_a_model_of_format_1_gets_prices_for_each_marketplace(project):
    def format_1(model):
        rule = Rule(0.3, model.rule.segments[0].prices)
        return replace(model, format_version=1, rule=rule, strips={}, marketplaces=None)

    market = Market(project, changed=format_1)
    step = market.steer(market.serve(0, SHIFTS["price-levels"], size=4000))
    assert min(one.before["purchases"] for one in step.segments) < -2
    assert min(one.after["purchases"] for one in step.segments) > -0.6
    assert (step.model.format_version, len(step.model.rule.segments)) == (2, 4)


def test_a_new_marketplace_gets_prices_and_a_thin_one_keeps_its_own(project):
    market = Market(project)
    log = market.serve(0, SHOCK, size=800).replace({"marketplace": {"UK": "FR"}})
    moved = {one.marketplace: one.moved for one in market.steer(log).segments}
    assert moved == {"US": True, "DE": True, "AU": False, "FR": True}


def test_a_segment_on_todays_ranking_gets_prices_when_it_can_gain(project):
    def unpriced(model):
        segments = tuple(replace(own, keeps_today=True) for own in model.rule.segments)
        return replace(model, rule=replace(model.rule, segments=segments))

    market = Market(project, changed=unpriced)
    step = market.steer(market.serve(0))
    assert step.before["ad_revenue"] == 0
    assert step.after["ad_revenue"] > 5


@pytest.mark.parametrize(
    ("policy", "goal"),
    [
        ("learned", {"max_purchase_loss": 1.0, "max_gmv_loss": 1.0}),
        ("bonus", {"maximize": "total_revenue"}),
        ("priced", {"kl_budget": 0.15, "max_revenue_loss": 0.5}),
    ],
)
def test_every_guard_of_the_champions_own_goal_is_kept(project, policy, goal):
    market = Market(project, policy, **goal)
    market.steer(market.serve(0, SHIFTS["bidding-up"]))
    step = market.steer(market.serve(1, SHIFTS["bidding-up"]))
    for measure, loss in step.model.goal.guards:
        assert step.after[measure.name] > -loss - 0.5
    assert step.after[step.model.goal.objective.name] > 0


def test_purchases_correct_ptr_and_revalue_what_was_served(project):
    market = Market(project)
    logs = [market.serve(day, STRONGLY_ADVERSE, size=8000, purchases=True) for day in (0, 1)]
    blind = market.steer(*(log.drop(columns="purchased") for log in logs))
    assert market.cumulative[1] < -3 < -1 < blind.cumulative["purchases"]

    # The orders come later, and in two lots.
    orders = pd.concat(logs).query("purchased == 1")[["impression_id", "item_id"]]
    early = market.steer(*logs, outcomes=orders[::2])
    step = market.steer(*logs, outcomes=orders)
    assert (early.purchases_seen, step.purchases_seen) == (len(orders[::2]), len(orders))
    assert step.impressions == 0
    assert step.cumulative["purchases"] == pytest.approx(market.cumulative[1], abs=1.5)
    assert market.steer(*logs, outcomes=orders).status == "repeat"
    market.serve(2, STRONGLY_ADVERSE)
    assert market.lifts[1] > -1.5


def test_old_files_of_orders_are_not_opened(project, tmp_path):
    market, sold = Market(project), 0
    (orders := tmp_path / "orders").mkdir()
    for day in (0, 4, 5):
        log = market.serve(day, purchases=True)
        bought = log.query("purchased == 1")[["impression_id", "item_id"]]
        bought.to_csv(orders / f"{day}.csv", index=False)
        os.utime(orders / f"{day}.csv", (log["timestamp"].max().timestamp(),) * 2)
        step = market.steer(log.drop(columns="purchased"), outcomes=orders)
        sold += len(bought)
        if day == 4:
            first = (orders / "0.csv").stat()
            (orders / "0.csv").write_bytes(b"PAR1")
            os.utime(orders / "0.csv", (first.st_mtime,) * 2)
    assert step.purchases_seen == sold


def test_a_team_that_serves_weight_is_told_that_a_step_does_not_reach_it(project):
    market = Market(project)
    step = market.steer(market.serve(0, weight=0.4))
    assert "If you serve /weight" in repr(step)
    assert step.cumulative["purchases"] == pytest.approx(market.cumulative[1])


def test_a_decision_log_of_weight_alone_says_what_to_give(project, tmp_path):
    Market(project)
    (day := tmp_path / "decisions" / "_weight" / "2026-03-01").mkdir(parents=True)
    pd.DataFrame({"weight": [0.4]}).to_parquet(day / "120000-0a1b.parquet")
    for command in (darwo.steer, darwo.evaluate):
        with pytest.raises(InputError, match="only answers of /weight"):
            command(tmp_path / "decisions", project=project.root)


def test_a_stray_request_prints_no_row_of_zeros(project):
    market = Market(project)
    log = market.serve(0, SHOCK)
    stray = log[-1:].assign(impression_id="probe", marketplace="", position=1)
    said = repr(market.steer(log, stray))
    assert "  AU" in said
    assert "all other" not in said


def test_purchases_are_repaid_though_total_revenue_cannot_be():
    model, _ = fitted()
    problem = Problem(impressions_of(traffic(3000, 1).log(1)), Settings(), model, segments=[])
    asked = np.array([[0, 0.01, 0.025, 0]])
    bounded = step_prices(problem, replace(model.rule, segments=()), asked)
    after = step_prices(problem, bounded.rule, asked).after
    _, purchases, total_revenue, _ = (after / problem.target.today - 1)[0]
    assert total_revenue < 0.025
    assert purchases >= 0.01

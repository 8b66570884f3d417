"""The goal's verdict and darwo's predictions, from a decision log of format 2."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import darwo
from darwo.tables.parquet import DECISION_LOG_KEY

SIZE = 20_000
MEASURES = ("ad_revenue", "purchases", "total_revenue", "gmv")


def answers(experiment="v1/v2", arms=("champion", "challenger"), size=SIZE):
    """One ad shown to each user. The second arm's ads pay a fifth more."""
    user = np.arange(size)
    treated = user % 2 == 1
    rows = {
        "impression_id": user.astype(str),
        "timestamp": pd.Timestamp("2026-05-01", tz="UTC"),
        "unit_id": user.astype(str),
        "marketplace": np.where(user // 2 % 2, "US", "UK"),
        "placement": np.where(user // 4 % 2, "search", "item"),
        "experiment": experiment,
        "arm": np.where(treated, arms[1], arms[0]),
        "arm_share": 0.5,
        "item_id": "a",
        "position": 1,
        "price": 10.0,
        "ad_rate": np.where(treated, 0.12, 0.1),
        "fee_rate": 0.1,
    }
    for name in MEASURES:
        rows[f"today_{name}"] = 1.0 + user % 7
        rows[f"expected_{name}"] = (1.0 + user % 7) * (1 + 0.2 * treated * (name == "ad_revenue"))
    return pd.DataFrame(rows)


def orders(log, rate=0.9):
    """The same share of each arm buys, in every segment."""
    bought = log.index // 8 % 10 < 10 * np.asarray(rate)
    return log.loc[bought, ["impression_id", "item_id"]].assign(purchased=True)


@pytest.fixture
def lift(tmp_path):
    def run(outcomes, settings="", **logs):
        (tmp_path / "darwo.toml").write_text(settings)
        for folder, log in logs.items():
            (tmp_path / "log" / folder).mkdir(parents=True, exist_ok=True)
            table = pa.table(log).replace_schema_metadata({DECISION_LOG_KEY: "2"})
            pq.write_table(table, tmp_path / "log" / folder / "a.parquet")
        return darwo.lift(outcomes, decisions=tmp_path / "log", project=tmp_path)

    return run


def overall(result, experiment="v1/v2"):
    rows = result.lifts[result.lifts["marketplace"].isna()]
    return rows[rows["experiment"] == experiment].set_index("metric")


def test_every_measure_is_judged_by_segment_beside_its_prediction(lift):
    log = answers()
    result = lift(orders(log), day=log)
    rows = overall(result).loc[["revenue", "purchases", "total_revenue", "gmv"]]
    assert list(rows["lift"]) == pytest.approx([20, 0, 10, 0])
    assert list(rows["predicted"]) == pytest.approx([20, 0, 0, 0])
    segments = result.lifts.dropna(subset="placement").query("metric == 'revenue'")
    assert list(segments["predicted"]) == pytest.approx([20] * 4)
    assert max(len(line) for line in repr(result).splitlines() if "%  " in line) <= 80
    assert repr(result).startswith("The goal of the settings is kept")


def test_a_loss_in_one_segment_misses_the_goal_unless_it_is_allowed(lift):
    log = answers()
    hurt = log.eval("arm == 'challenger' and marketplace == 'UK' and placement == 'item'")
    outcomes = orders(log, np.where(hurt, 0.8, 0.9))
    (goal,) = lift(outcomes, day=log).goals
    assert goal.verdict == "missed"
    assert "in UK item" in goal.reasons[0]
    assert lift(outcomes, "max_purchase_loss = 15").goals[0].verdict == "kept"


def test_a_guard_that_the_outcomes_cannot_show_leaves_the_goal_open(lift):
    log = answers()
    outcomes = orders(log).drop(columns="item_id").assign(revenue=log["ad_rate"])
    (goal,) = lift(outcomes, day=log).goals
    assert (goal.verdict, goal.reasons) == ("undecided", ["the outcomes lack total_revenue"])


def test_a_holdback_is_compared_with_all_other_traffic_beside_a_test(lift):
    log = answers(size=3000).assign(holdback="holdback", holdback_share=1 / 3)
    log.loc[2000:, ["experiment", "arm", "ad_rate"]] = "holdback", "holdback", 0.05
    result = lift(orders(log, 1), day=log)
    assert overall(result).loc["revenue", "lift"] == pytest.approx(20)
    revenue = overall(result, "holdback").loc["revenue"]
    assert (revenue["control"], revenue["lift"]) == ("holdback", pytest.approx(120))
    assert not any(check.mismatch for check in result.sample_ratio)


@pytest.mark.parametrize(
    ("shares", "returning"), [((0.1, 0.5), 1), ((0.5, 0.1), 0.5), ((0.1, 0.5), 0.004)]
)
def test_a_ramp_has_one_answer_though_it_moves_users_and_prices_rise(lift, shares, returning):
    stages = []
    for stage, share in enumerate(shares):
        log = answers(size=4000)
        treated = log.index // 8 % 10 < 10 * share
        is_new = stage * (log.index >= 4000 * returning)
        log["unit_id"] = (log.index + 4000 * is_new).astype(str)
        log["impression_id"] += f" of {stage}"
        log["timestamp"] += pd.Timedelta(hours=stage)
        log["price"] *= (1 + stage) * (1 + log.index % 2)
        log["arm"] = np.where(treated, "challenger", "champion")
        log["arm_share"] = np.where(treated, share, 1 - share)
        stages.append(log.assign(ad_rate=np.where(treated, 0.12, 0.1)))
    log = pd.concat(stages, ignore_index=True)
    result = lift(orders(log, 1), day=log)
    assert list(overall(result).loc[["revenue", "gmv"], "lift"]) == pytest.approx([20, 0], abs=1e-9)
    assert [(goal.experiment, goal.verdict) for goal in result.goals] == [("v1/v2", "kept")]
    assert not any(check.mismatch for check in result.sample_ratio)
    assert "Check the split" not in " ".join(result.notes)


def test_a_retried_request_counts_by_its_last_answer(lift):
    log = answers("today/v1", ("control", "challenger"), 8)
    earlier = log.assign(timestamp=log["timestamp"] - pd.Timedelta(seconds=1), position=2)
    rows = overall(lift(orders(log), day=log, before=earlier), "today/v1")
    assert list(rows.loc["scale", ["value", "value_control"]]) == [1, 1]


def test_answers_of_weight_count_as_queries_whose_ads_are_unknown(lift):
    log = answers(size=8)[["impression_id", "unit_id", "experiment", "arm", "arm_share"]]
    rows = overall(lift(pd.DataFrame({"impression_id": [0, 1, 3], "revenue": 2}), _weight=log))
    assert rows["lift"].to_dict() == {"revenue": 100}


def test_sampled_units_stand_for_their_weight(lift):
    log = answers(size=4).assign(sample_weight=[1.0, 1, 9, 9])
    rows = overall(lift(pd.DataFrame({"impression_id": [0, 3], "revenue": 1}), day=log))
    assert list(rows.loc["revenue", ["value_control", "value"]]) == pytest.approx([0.1, 0.9])

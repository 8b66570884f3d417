"""The Evaluator's figures, against answers reached another way."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.lift import METRICS, exported, false_verdicts, shoppers
from darwo.errors import InputError
from darwo.experiments.comparison import compare_arms
from darwo.experiments.design import Design
from darwo.experiments.export import Export, read_export
from darwo.settings.schema import Settings
from darwo.training.afa.market import FilterMarket

EXACT = Design(allowance=1)


def compared(rows, design=None, **options):
    return compare_arms(Export(pd.DataFrame(rows)), design or Design(), **options)


def lifts_of(rows, design=None, **options):
    return compared(rows, design, **options).lifts.set_index("metric")


@pytest.fixture(scope="module")
def visits():
    return shoppers(np.random.default_rng(1), 1, 3000)


def test_lifts_follow_the_papers_equations():
    lifts = lifts_of(
        {
            "arm": ["control", "new"],
            "queries": [1000.0, 2000.0],
            "ads_shown": [2000.0, 4400.0],
            "clicks": [100.0, 198.0],
            "revenue": [50.0, 105.0],
            "quality": [0.5, 0.49],
        }
    )
    expected = {"scale": 10, "ctr": -10, "quality": -2, "revenue": 5}
    assert lifts["lift"].to_dict() == pytest.approx(expected)


def test_one_row_per_arm_says_what_it_assumes_and_invents_no_interval():
    rows = {"arm": ["control", "new"], "queries": [1e4, 1e4], "ads_shown": [2e4, 2.2e4]}
    rows |= {"clicks": [1000.0, 990.0], "revenue": [50.0, 51.0]}
    comparison = compared(rows, EXACT)
    lifts = comparison.lifts.set_index("metric")
    assert lifts.loc["scale", "se"] == pytest.approx(110 * np.sqrt(1 / 2e4 + 1 / 2.2e4))
    assert lifts.loc["ctr", "se"] == pytest.approx(90 * np.sqrt(0.95 / 1000 + 0.955 / 990))
    assert lifts.loc["revenue", ["se", "low", "high", "more_traffic"]].isna().all()
    assert list(lifts["basis"]) == ["counts", "counts", "none"]
    assert "Poisson" in " ".join(comparison.notes)
    widened = compared(rows)
    assert list(widened.lifts["se"][:2]) == pytest.approx(list(3 * lifts["se"][:2]))
    assert "widened 3.0 times (--allowance). A row per user" in " ".join(widened.notes)


def test_rare_conversions_of_counted_users_need_little_allowance():
    rows = {"arm": ["control", "new"], "users": 1e4, "purchases": [200.0, 270]}
    lift = lifts_of(rows).loc["purchases"]
    assert (lift["verdict"], lift["allowance"] < 1.1) == ("higher", True)


def test_errors_by_user_match_a_bootstrap_of_users(visits):
    users = exported(visits, "user")
    rng, rates = np.random.default_rng(0), {}
    for arm, rows in users.groupby("arm"):
        drawn = rng.integers(len(rows), size=(3000, len(rows)))
        clicks, ads = (rows[name].to_numpy()[drawn].sum(axis=1) for name in ("clicks", "ads_shown"))
        rates[arm] = clicks / ads
    spread = np.std(100 * rates["treated"] / rates["control"])
    assert lifts_of(users).loc["ctr", "se"] == pytest.approx(spread, rel=0.04)


def test_a_users_rows_are_added_up_whatever_their_order(visits):
    daily = visits.assign(arm=np.where(visits["arm"], "treated", "control"))
    daily = daily.astype({"experiment": str, "unit_id": str, "day": str}).sample(
        frac=1, random_state=0
    )
    pd.testing.assert_frame_equal(lifts_of(daily), lifts_of(exported(visits, "user")))


def test_a_strip_that_is_always_full_has_no_lift_and_an_arm_without_clicks_no_interval():
    rows = {"arm": ["control", "control", "new", "new"], "unit_id": list("abcd"), "queries": 2.0}
    lifts = lifts_of(rows | {"ads_shown": 12.0, "clicks": [1.0, 2, 0, 0]})
    assert list(lifts.loc["scale", ["low", "high", "verdict"]]) == [0, 0, "negligible"]
    assert list(lifts.loc["ctr", ["lift", "basis"]]) == [-100, "none"]


def test_days_are_paired_and_take_students_t():
    control = np.array([100.0, 180, 90, 250])
    treated = control + np.array([4, 9, -2, 5])
    treated *= control.sum() / treated.sum()
    rows = {"arm": ["control"] * 4 + ["new"] * 4, "day": list("abcd") * 2, "queries": 1000.0}
    lift = lifts_of(rows | {"revenue": [*control, *treated]}, EXACT).loc["revenue"]
    interval = stats.ttest_rel(treated, control).confidence_interval()
    assert np.log1p([lift["low"] / 100, lift["high"] / 100]) == pytest.approx(
        np.array(interval) / control.mean()
    )


def test_a_ramp_up_does_not_pass_good_days_off_as_lift():
    queries = np.array([9900.0, 9000, 5000, 100, 1000, 5000])
    rows = {"arm": ["control"] * 3 + ["new"] * 3, "day": list("123") * 2, "queries": queries}
    lifts = lifts_of(rows | {"revenue": queries * np.tile([0.1, 0.1, 0.3], 2)})
    assert lifts.loc["revenue", "lift"] == pytest.approx(0, abs=1e-9)


def test_an_arm_that_started_late_is_compared_on_its_own_days():
    rows = {"arm": ["control"] * 3 + ["new"] * 2, "day": list("12323"), "queries": 1000.0}
    comparison = compared(rows | {"revenue": [900.0, 100, 200, 111, 219]})
    assert comparison.lifts["lift"].item() == pytest.approx(10)
    assert not comparison.mismatches


@pytest.mark.parametrize(("form", "returning"), [("user", True), ("day", False)])
def test_intervals_cover_95_percent_of_a_a_tests(form, returning):
    visits = shoppers(np.random.default_rng(2), 800, 500, 3, returning)
    shares = false_verdicts(visits, form, allowance=1)
    assert [shares[metric] for metric in METRICS] == pytest.approx([0.05] * 4, abs=0.025)
    assert form != "user" or shares["alarms"] < 0.01


@pytest.mark.parametrize(
    "form", ["bucket", "day", "day, under an unknown heading", "arm", "daily mean"]
)
def test_returning_users_give_no_false_verdicts_or_alarms(form):
    shares = false_verdicts(shoppers(np.random.default_rng(3), 300, 400), form, cumulative=False)
    assert shares.pop("alarms") <= 0.005
    assert max(shares.values()) <= (0.08 if form == "bucket" else 0.04)


def test_a_ramp_up_that_moves_users_gives_no_false_verdicts():
    visits = shoppers(np.random.default_rng(4), 200, 500, 4, shares=(0.1, 0.5))
    visits["revenue"] *= 1 + visits["day"]
    assert false_verdicts(visits, "user and day")["revenue"] <= 0.08


@pytest.mark.parametrize("treated", [0.5, 0.1])
def test_rare_large_purchases_give_no_false_verdicts(treated):
    rng, size = np.random.default_rng(5), 600 * 1000
    rows = {
        "experiment": np.arange(size) // 1000,
        "arm": np.where(rng.random(size) < treated, "new", "control"),
        "unit_id": np.arange(size),
        "revenue": (rng.random(size) < 0.03) * rng.lognormal(0, 1.3, size),
    }
    assert compared(rows).lifts["verdict"].isin(["higher", "lower"]).mean() <= 0.06


def test_sequential_intervals_hold_over_28_looks():
    steps = np.random.default_rng(6).normal(size=(2000, 28))
    days = np.arange(1, 29)
    rows = {"arm": np.arange(steps.size).astype(str), "ctr": (steps.cumsum(axis=1) / days).ravel()}
    rows["ctr_se"] = np.tile(days**-0.5, 2000)

    def wrong(design):
        verdicts = lifts_of(rows, design)["verdict"].to_numpy().reshape(steps.shape)
        return (verdicts != "undecided").any(axis=1).mean()

    assert wrong(Design(sequential=True)) < 0.05 < 0.2 < wrong(Design())


def test_sequential_intervals_hold_for_days_without_any_allowance():
    test, look, day, arm = np.indices((400, 14, 14, 2)).reshape(4, -1)
    revenue = np.random.default_rng(7).normal(1000, 30, (400, 14, 2))[test, day, arm]
    rows = {"experiment": 14 * test + look, "arm": arm.astype(str), "day": day, "revenue": revenue}
    rows = pd.DataFrame(rows).assign(queries=1e4)[day <= look]
    lifts = compared(rows, Design(allowance=1, sequential=True)).lifts
    wrong = lifts["verdict"].isin(["higher", "lower"])
    assert 0 < wrong.groupby(lifts["experiment"].astype(int) // 14).any().mean() <= 0.05


def test_no_interval_passes_minus_100_percent():
    totals = {"arm": ["control", "new"], "ads_shown": 100.0, "clicks": [9.0, 1]}
    assert -100 < lifts_of(totals).loc["ctr", "low"] < -90
    assert lifts_of({"ctr": [-60.0], "ctr_se": [30.0]}).loc["ctr", "low"] == -100


def test_the_simulated_markets_true_lifts_are_measured():
    market, arms = FilterMarket(["US"], 0), {"control": {"US": 0.55}, "new": {"US": 0.4}}
    lifts = compare_arms(Export(market.week(arms, 10**9)), Design()).lifts.set_index("metric")
    truth = market.true_lifts(arms["new"], arms["control"])
    assert lifts["lift"].to_dict() == pytest.approx(truth, abs=0.06)


def test_moments_give_what_the_users_rows_give_even_in_batches(visits):
    users = exported(visits, "user").assign(day=lambda rows: (rows.index % 3).astype(str))
    direct = lifts_of(users[["arm", "unit_id", "revenue"]]).loc["revenue"]
    batches = users.groupby(["arm", "day"])["revenue"].agg(count="size", mean="mean", sd="std")
    pooled = lifts_of(batches.reset_index(), EXACT).loc["value"]
    figures = ["lift", "se", "low", "high"]
    assert list(pooled[figures]) == pytest.approx(list(direct[figures]))


def test_marketplaces_are_reported_alone_and_together(visits):
    users = exported(visits, "user").assign(
        marketplace=lambda rows: np.where(rows.index % 3, "US", "UK")
    )
    lifts = compared(users).lifts.set_index(["marketplace", "metric"])[["lift", "se"]]
    for marketplace, rows in {"": users, "UK": users[users["marketplace"] == "UK"]}.items():
        alone = lifts_of(rows.drop(columns="marketplace"))[["lift", "se"]]
        pd.testing.assert_frame_equal(lifts.loc[marketplace], alone)


def test_the_traffic_asked_for_decides_four_tests_in_five():
    needed = 1 + lifts_of({"ctr": [1.0], "ctr_se": [1.0]}).loc["ctr", "more_traffic"]
    se = 1 / np.sqrt(needed)
    reruns = {
        "arm": np.arange(4000).astype(str),
        "ctr": np.random.default_rng(0).normal(1, se, 4000),
    }
    verdicts = lifts_of(reruns | {"ctr_se": se})["verdict"]
    assert (verdicts == "higher").mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("lift", "options", "verdict"),
    [
        (0.5, {}, "higher"),
        (-0.5, {}, "lower"),
        (0.1, {}, "undecided"),
        (0.1, {"min_lift": 0.5}, "negligible"),
        (-0.5, {"tolerances": {"ctr": 1}}, "within tolerance"),
        (-0.9, {"tolerances": {"ctr": 1}}, "undecided"),
        (-1.5, {"tolerances": {"ctr": 1}}, "past tolerance"),
    ],
)
def test_verdicts(lift, options, verdict):
    row = lifts_of({"ctr": [lift], "ctr_se": [0.1]}, **options).loc["ctr"]
    assert row["verdict"] == verdict
    assert (row["more_traffic"] > 0) == (verdict == "undecided")


def split(counts, column="users", **shares):
    rows = {"arm": ["control", "a", "b"], column: counts, "revenue": 1.0}
    return compared(rows, Design(shares=shares)).sample_ratios[0]


def test_the_split_is_tested_against_the_plan():
    counts = [5050.0, 2450, 2500]
    assert split(counts).mismatch
    expected = stats.chisquare(counts, [5000, 2500, 2500]).pvalue
    for shares in ({"control": 50}, {"control": 0.5}, {"control": 2, "a": 1, "b": 1}):
        assert split(counts, **shares).p_value == pytest.approx(expected)
        assert not split(counts, **shares).mismatch


def test_a_slight_gap_in_queries_is_no_mismatch_but_one_in_users_is():
    counts = [1e7, 1.005e7, 1e7]
    assert split(counts).mismatch
    assert not split(counts, "queries").mismatch
    assert split([1e7, 1.02e7, 1e7], "queries").mismatch
    assert not split([1e4, 1.05e4, 1e4], "queries").mismatch
    assert split([1e4, 1.4e4, 1e4], "queries").mismatch


@pytest.mark.parametrize("shares", [{"control": 100}, {"control": 0}, {"nobody": 10}])
def test_impossible_plans_are_refused(shares):
    with pytest.raises(InputError, match="--share"):
        split([10.0, 10, 10], **shares)


def test_a_lopsided_interval_is_kept_with_its_verdict():
    row = lifts_of({"ctr": [2.0], "ctr_low": [0.1], "ctr_high": [6.0]}).loc["ctr"]
    assert (row["low"], row["high"], row["verdict"]) == (0.1, 6.0, "higher")


def test_an_interval_in_other_units_than_its_lift_is_refused():
    with pytest.raises(InputError, match="outside its interval"):
        compared({"ctr": [2.0], "ctr_low": [0.001], "ctr_high": [0.039]})


def test_a_difference_between_marketplaces_is_not_taken_for_lift():
    rows = {
        "arm": ["control", "control", "both", "both", "one"],
        "marketplace": ["US", "UK", "US", "UK", "US"],
        "ads_shown": 1e4,
        "clicks": [100.0, 900, 100, 900, 100],
    }
    comparison = compared(rows)
    lifts = comparison.lifts.set_index(["arm", "marketplace"])["lift"].to_dict()
    assert lifts == {("both", ""): 0, ("both", "US"): 0, ("both", "UK"): 0, ("one", "US"): 0}
    assert "No overall lift for one," in " ".join(comparison.notes)


def test_a_marketplace_that_an_arm_missed_by_chance_costs_no_overall_lift():
    rows = {
        "arm": ["control", "new"] * 20,
        "unit_id": [str(user) for user in range(40)],
        "marketplace": ["UK"] + ["US"] * 39,
        "revenue": np.arange(40.0),
    }
    assert "" in set(compared(rows).lifts["marketplace"])


def test_running_totals_are_compared_as_of_one_day():
    rows = {
        "arm": ["control", "new", "control", "new", "control"],
        "day": ["1", "1", "2", "2", "3"],
        "queries": [1e3, 1e3, 2e3, 2e3, 3e3],
        "clicks": [10.0, 10, 20, 22, 90],
    }
    comparison = compared(rows, Design(cumulative=True))
    assert list(comparison.lifts["lift"]) == pytest.approx([10])
    assert not comparison.mismatches
    with pytest.raises(InputError, match="as of one day"):
        compared(rows | {"day": list("12345")}, Design(cumulative=True))


def test_a_threshold_does_not_take_the_heading_of_another_column(tmp_path):
    (tmp_path / "week.csv").write_text("arm,Ads,US\ncontrol,2000,0.5\n")
    rows = read_export(str(tmp_path / "week.csv"), Settings(), ["Ads", "US"]).rows
    assert rows.filter(regex="ads_shown|threshold").iloc[0].to_dict() == {
        "ads_shown": 2000,
        "threshold_US": 0.5,
    }

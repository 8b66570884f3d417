"""Each fault that would give a wrong lift is caught in every form that can have it."""

import numpy as np
import pandas as pd
import pytest

import darwo


@pytest.fixture
def lift(tmp_path):
    def run(rows, settings="", **options):
        (tmp_path / "darwo.toml").write_text(settings)
        return darwo.lift(rows, project=tmp_path, **options)

    return run


def overall(result, metric="revenue"):
    rows = result.lifts
    return rows[rows["marketplace"].isna() & (rows["metric"] == metric)].squeeze()


def users(size=2000, seed=0, **labels):
    rng = np.random.default_rng(seed)
    rows = {"user_id": np.arange(size), "arm": np.resize(["control", "new"], size)}
    return pd.DataFrame(rows | {"revenue": rng.gamma(8, 0.5, size).round(3)} | labels)


def plain_lift(rows):
    means = rows.groupby("arm")["revenue"].mean()
    return pytest.approx(100 * (means["new"] / means["control"] - 1))


def in_form(rows, form):
    labels = [name for name in ("arm", "marketplace", "day") if name in rows]
    groups = rows.groupby(labels)["revenue"]
    if form == "totals":
        return groups.agg(users="size", revenue="sum").reset_index()
    if form == "means":
        return groups.agg(n="size", mean="mean", sd="std").reset_index().assign(metric="revenue")
    return rows


FORMS = pytest.mark.parametrize("form", ["users", "totals", "means"])


@FORMS
def test_money_is_added_up_in_one_currency_or_not_at_all(lift, form):
    rows = users(marketplace=np.resize(["US", "US", "KR", "KR"], 2000))
    local = rows.assign(revenue=rows["revenue"] * np.where(rows["marketplace"] == "KR", 1000, 1))
    converted = lift(in_form(local, form), "currency_rates.kr = 0.001")
    assert overall(converted)["lift"] == plain_lift(rows)
    unrated = lift(in_form(local, form))
    assert set(unrated.lifts["marketplace"]) == {"US", "KR"}
    assert "'KR' seems to have another currency" in " ".join(unrated.notes)


def test_money_that_is_in_one_currency_already_is_not_converted_again(lift):
    rows = users(marketplace=np.resize(["US", "US", "KR", "KR"], 2000))
    for stated in (rows.rename(columns={"revenue": "Revenue USD"}), rows.assign(currency="USD")):
        assert overall(lift(stated, "currency_rates.KR = 0.001"))["lift"] == plain_lift(rows)


def test_means_in_one_currency_are_not_converted_again(lift):
    rows = users(marketplace=np.resize(["US", "US", "KR", "KR"], 2000))
    means = in_form(rows, "means")
    headings = {"mean": "revenue_eur_mean", "sd": "revenue_eur_sd"}
    for stated in (
        means.assign(metric="Revenue (USD)"),
        means.drop(columns="metric").rename(columns=headings),
    ):
        assert overall(lift(stated, "currency_rates.KR = 0.001"))["lift"] == plain_lift(rows)


def test_only_rows_that_say_they_are_buckets_get_no_allowance(lift):
    rows = users(part=np.arange(2000) // 2 % 20).groupby(["arm", "part"])["revenue"]
    rows = rows.agg(users="size", revenue="sum").reset_index()
    unknown = overall(lift(rows))
    for heading in ("bucket", "hash_bucket"):
        buckets = overall(lift(rows.rename(columns={"part": heading})))
        assert (buckets["allowance"], buckets["se"]) == pytest.approx((1, unknown["se"] / 3))
    halves = rows.assign(users=rows["users"] / 2, revenue=rows["revenue"] / 2, bucket=rows["part"])
    placed = pd.concat(halves.assign(placement=name) for name in ("search", "item"))
    assert lift(placed).lifts["se"][0] == pytest.approx(buckets["se"])
    assert overall(lift(rows.rename(columns={"arm": "bucket"})))["se"] == unknown["se"]


def test_users_are_checked_against_the_plan_of_the_day_that_they_came(lift):
    def day(number, first, share):
        treated = np.arange(2000) % 10 < 10 * share
        rows = users(seed=number, day=number, arm=np.where(treated, "new", "control"))
        rows["user_id"] += first
        return rows.assign(arm_share=np.where(treated, share, 1 - share))

    stayed = day(1, 0, 0.1).assign(day=2, arm_share=0.5)
    result = lift(pd.concat([stayed, day(2, 2000, 0.5), day(1, 0, 0.1)]))
    assert [check.p_value for check in result.sample_ratio] == pytest.approx([1])


@FORMS
@pytest.mark.parametrize("label", ["day", "marketplace"])
def test_an_uneven_split_does_not_pass_for_lift(lift, form, label):
    sizes = {("1", "control"): 900, ("1", "new"): 100, ("2", "control"): 500, ("2", "new"): 500}
    rows = pd.DataFrame(
        {label: part, "arm": arm, "revenue": int(part) ** 2 + user % 2}
        for (part, arm), size in sizes.items()
        for user in range(size)
    )
    rows["user_id"] = rows.index
    result = lift(in_form(rows, form), share={"control": 0.7})
    assert overall(result)["lift"] == pytest.approx(0, abs=1e-9)
    # A ramp-up is planned. Marketplaces that miss the plan are a fault, even if they cancel out.
    failed = [check.marketplace for check in result.sample_ratio if check.mismatch]
    assert bool(failed) == (label == "marketplace")
    assert None not in failed


def test_the_stratified_error_is_the_textbooks(lift):
    day = np.repeat(["1", "2"], 2000)
    rows = users(
        4000, day=day, arm=np.where(np.arange(4000) % np.where(day == "1", 5, 2), "control", "new")
    )
    rows["revenue"] += 5 * (day == "2")
    strata = rows.groupby(["arm", "day"])["revenue"].agg(["size", "mean", "var"])
    weight = 1 / (1 / strata["size"]).groupby("day").sum()
    weight /= weight.sum()
    mean = (strata["mean"] * weight).groupby("arm").sum()
    noise = (strata["var"] / strata["size"] * weight**2).groupby("arm").sum()
    ratio = mean["new"] / mean["control"]
    expected = [100 * (ratio - 1), 100 * ratio * np.sqrt((noise / mean**2).sum())]
    assert list(overall(lift(rows))[["lift", "se"]]) == pytest.approx(expected)


@FORMS
def test_a_day_on_which_an_arm_lost_users_is_named(lift, form):
    rows = users(20_000, day=np.repeat(np.arange(10), 2000))
    rows = rows[(rows["day"] != 4) | (rows["arm"] == "control") | (rows.index % 8 == 1)]
    failed = [check for check in lift(in_form(rows, form)).sample_ratio if check.mismatch]
    assert "on 4 " in failed[-1].describe()


@pytest.mark.parametrize("labels", [{}, {"day": "2026-05-01"}, {"marketplace": "US"}])
def test_rows_that_a_join_repeated_count_once(lift, labels):
    rows = users(**labels)
    result = lift(pd.concat([rows, rows[1:200:2]], ignore_index=True))
    assert overall(result)["lift"] == plain_lift(rows)
    assert "100 rows that repeat" in " ".join(result.notes)


def test_equal_events_of_one_user_all_count(lift):
    rng = np.random.default_rng(0)
    events = users(6000, user_id=np.arange(6000) % 1000, revenue=9.99 * (rng.random(6000) < 0.3))
    assert overall(lift(events))["lift"] == plain_lift(events)


def test_repeats_that_could_be_events_or_copies_are_refused(lift):
    rows = users(revenue=np.resize([0, 1, 1], 2000))
    with pytest.raises(darwo.InputError, match="one row for each unit_id"):
        lift(pd.concat([rows, rows[:50]]))


@pytest.mark.parametrize("marker", ["\\N", "NULL", "", None])
def test_a_missing_id_is_not_one_user(lift, marker):
    with pytest.raises(darwo.InputError, match="is empty"):
        lift(users(4, user_id=[marker, marker, "a", "b"]))


@pytest.mark.parametrize(
    ("label", "total"), [("marketplace", "Worldwide"), ("day", "Summe"), ("day", "Subtotal")]
)
def test_a_row_of_totals_is_refused_whatever_its_name(lift, label, total):
    rows = in_form(users(**{label: np.resize(["a", "a", "b", "b", "c", "c"], 2000)}), "totals")
    sums = rows.groupby("arm", as_index=False)[["users", "revenue"]].sum()
    with pytest.raises(darwo.InputError, match="adds up other rows"):
        lift(pd.concat([sums.assign(**{label: total}), rows]))


@pytest.mark.parametrize("bots", [[1], [1, 3, 5, 7, 9, 11]])
def test_no_verdict_rests_on_a_few_bots(lift, bots):
    rng = np.random.default_rng(0)
    rows = users(ads_shown=40, clicks=rng.binomial(40, 0.1, 2000)).drop(columns="revenue")
    rows.loc[bots, ["ads_shown", "clicks"]] = 20_000, 0
    result, honest = lift(rows), overall(lift(rows.drop(bots)), "ctr")
    ctr = overall(result, "ctr")
    assert (ctr["verdict"], honest["verdict"]) == ("undecided", "undecided")
    assert -100 < ctr["low"] < ctr["lift"] < honest["high"] <= ctr["high"]
    note = next(note for note in result.notes if "dwarf" in note)
    assert "'1'" in note
    assert f"ctr is {honest['lift']:+.2f}%" in note


def test_a_double_click_is_no_fault(lift):
    rows = users(4, ads_shown=[1, 10, 10, 10], clicks=[2, 1, 0, 1])
    assert overall(lift(rows), "ctr")["lift"] == pytest.approx(100 * (11 / 20 - 1))


def test_running_totals_of_users_are_not_summed(lift):
    days = [users(day=day, queries=day) for day in (1, 2, 3)]
    rows = pd.concat(rows.assign(revenue=rows["revenue"] * rows["day"]) for rows in days)
    with pytest.raises(darwo.InputError, match="--cumulative"):
        lift(rows)
    assert overall(lift(rows, cumulative=True))["lift"] == plain_lift(days[0])


def test_the_result_prints_as_text_and_leaves_the_frame_alone(lift):
    rows = users(arm=np.resize(["control", "\x1b[2J<b>"], 2000))
    before = rows.copy()
    result = lift(rows)
    assert "\\x1b[2J<b>" in repr(result)
    assert "\x1b" not in repr(result) + result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert result.to_dict()["lifts"][0]["lift"] == result.to_frame()["lift"].item()
    pd.testing.assert_frame_equal(rows, before)


def test_a_file_without_arms_is_told_so(lift):
    for rows in (users(), users().drop(columns="revenue")):
        with pytest.raises(darwo.InputError, match=r"^No arm column was found"):
            lift(rows.rename(columns={"arm": "side"}))


def test_a_repeated_impression_counts_once(lift):
    rows = users().rename(columns={"user_id": "impression_id"})
    revenue = overall(lift(pd.concat([rows, rows[1:200:2]])))
    assert (revenue["lift"], revenue["allowance"]) == (plain_lift(rows), 3)

import json

import pandas as pd
import pytest

from benchmarks.lift import ASOS, UPWORTHY, asos_separately, largest_gap, upworthy_separately

TOTALS = "arm,queries,ads_shown,clicks\ncontrol,10000,20000,1000\nnew,10000,22000,990\n"


@pytest.fixture
def lift(cli, tmp_path):
    def run(text, *options):
        (tmp_path / "results.csv").write_text(text)
        return cli("lift", tmp_path / "results.csv", "--project", tmp_path, *options)

    return run


def lifts_in(result):
    assert result.returncode == 0, result.stderr
    lifts = json.loads(result.stdout)["lifts"]
    return {row["metric"]: row["lift"] for row in lifts if row["marketplace"] is None}


@pytest.mark.parametrize(
    "text",
    [
        TOTALS,
        "Variant,Searches,Impressions,Ad Clicks,CTR\nB,100,220,9.9,4.5%\nA,100,200,10,5%\n",
        "group,is_control,queries,ads,clicks\nx,false,100,220,9.9\ny,true,100,200,10\n",
        "arm,site,queries,ads,clicks\ncontrol,US,60,150,4\ncontrol,UK,40,50,6\ncontrol,All,100,200,10\n"
        "new,US,50,110,9\nnew,UK,50,110,0.9\n",
        "arm,user_id,queries,ads,clicks\nchampion,1,1,100,9\nchampion,2,1,100,1\n"
        "challenger,3,1,120,5\nchallenger,4,1,100,4.9\n",
        "arm,metric,n,mean,std\ncontrol,Scale,90,2,1\nnew,Scale,99,2.2,1\n"
        "control,Performance,90,0.05,0.2\nnew,Performance,99,0.045,0.2\n",
        "arm,users,scale_mean,scale_var,ctr_mean,ctr_var\ncontrol,90,2,1,0.05,1\nnew,99,2.2,1,0.045,1\n",
        "metric,count_c,count_t,mean_c,mean_t,variance_c,variance_t\nscale,9,9,2,2.2,1,1\nctr,9,9,1,0.9,,\n",
        "arm,metric,n,mean,se\ncontrol,scale,9,2,1\nnew,scale,9,2.2,1\n"
        "control,ctr,9,1,1\nnew,ctr,9,0.9,1\n",
        "arm,scale,scale_se,ctr,ctr_se,quality,quality_se\nnew,10,1,-10,2,,\n",
        "arm,scale,scale_se,ctr,ctr_se\ncontrol,0,0,0,0\nnew,10,1,-10,2\n",
        "arm,Scale lift (%),scale_se,CTR lift (%),ctr_se\nnew,+10%,1%,-10%,2%\n",
        "variant,metric,lift,ci_lower,ci_upper\nnew,scale,10,8,12\nnew,ctr,-10,-14,-6\n",
    ],
)
def test_every_form_gives_the_same_lifts(lift, text):
    assert lifts_in(lift(text, "--json")) == pytest.approx({"scale": 10, "ctr": -10})


def test_a_test_of_ranking_policies_by_marketplace(lift):
    text = "arm,marketplace,impressions,ad_revenue,purchases\n" + "\n".join(
        [
            "champion,US,1000,50,40",
            "challenger,US,1000,55,40",
            "champion,UK,500,10,20",
            "challenger,UK,500,9,22",
        ]
    )
    lifts = json.loads(lift(text, "--json").stdout)["lifts"]
    assert {(row["marketplace"], row["metric"]): row["lift"] for row in lifts} == pytest.approx(
        {(None, "revenue"): 100 * 4 / 60, ("US", "revenue"): 10, ("UK", "revenue"): -10}
        | {(None, "purchases"): 100 * 2 / 60, ("US", "purchases"): 0, ("UK", "purchases"): 10}
    )


def test_a_long_segment_has_one_line_and_all_figures_line_up(lift):
    where = "the Federal Republic of Germany,similar_items_on_the_item_page"
    text = "arm,marketplace,placement,queries,clicks\ncontrol,US,a,900,90\nnew,US,a,900,9\n"
    lines = lift(f"{text}control,{where},800,80\nnew,{where},800,99\n").stdout.splitlines()
    assert "similar_items_on_the_item_page in the Federal Republic of Germany" in lines
    assert len({line.index("%") for line in lines if line.lstrip().startswith("ctr")}) == 1


def test_people_see_intervals_traffic_and_mismatches(lift, tmp_path):
    text = TOTALS.replace("new,10000,22000,990", "[bold]new,11000,24200,1200")
    shown = lift(text, "--allowance", 1, "--out", tmp_path / "lifts.csv").stdout
    for part in (
        "[bold]new",
        "+10.00%  (+7.96, +12.08)",
        "needs 100x+ traffic",
        "Sample ratio mismatch",
    ):
        assert part in shown
    assert list(pd.read_csv(tmp_path / "lifts.csv")["metric"]) == ["scale", "ctr"]
    assert "No sample ratio mismatch" in lift(text, "--share", "control=47.6%").stdout


@pytest.mark.parametrize(("days", "month"), [((10, 1, 2, 9), ""), ((10, 9, 2, 1), "/3/2026")])
def test_running_totals_are_never_summed_by_default(lift, days, month):
    text = "day,arm,queries,revenue\n" + "".join(
        f"{day}{month},control,{100 * day},{10 * day}\n"
        f"{day}{month},new,{100 * day},{10 * day + (day == 10)}\n"
        for day in days
    )
    assert "--cumulative" in lift(text).stderr
    assert lifts_in(lift(text, "--cumulative", "--json")) == pytest.approx({"revenue": 1})
    assert lifts_in(lift(text, "--daily", "--json")) == pytest.approx({"revenue": 100 / 220})


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (TOTALS.replace("990", "NaN"), ["row 3", "clicks"]),
        (TOTALS.replace("990", ""), ["row 3", "clicks"]),
        (TOTALS.replace("990", "-1"), ["row 3", "clicks"]),
        (TOTALS.replace("990", "22001"), ["row 3", "clicks is above ads_shown"]),
        (TOTALS.replace("control", "old"), ["row 2", "no control", "--control"]),
        (TOTALS.replace("new", "Control"), ["row 3", "capitals"]),
        (TOTALS.replace("new", "control."), ["row 3", "one way"]),
        (TOTALS.replace("new", "control"), ["no arm that ran beside the control"]),
        (TOTALS.replace("arm", "side"), ["which arm"]),
        (TOTALS + "Total,20000,42000,1990\n", ["row 4"]),
        ("arm,queries,quality\ncontrol,10,7\nnew,10,8\n", ["row 2", "quality_sum"]),
        ("arm,sales\ncontrol,1\nnew,2\n", ["no metric"]),
        ("arm,day,queries,revenue\ncontrol,1,5,1\nnew,1,5,1\nnew,1,5,1\n", ["row 4", "repeats"]),
        ("arm,ctr,ctr_se\nnew,1,0.1\nother,2,\n", ["row 3", "standard error"]),
        ("arm,ctr,ctr_se\nnew,1,0.1\nnew,2,0.1\n", ["row 3", "twice"]),
        ("arm,ctr,ctr_se\ncontrol,5,0.1\nnew,5.2,0.1\n", ["row 2", "not levels"]),
        ("arm,mean,variance\ncontrol,5,1\nnew,6,1\n", ["count"]),
        ("arm,queries,clicks\n", ["results.csv"]),
    ],
)
def test_bad_results_are_refused_by_row(lift, text, parts):
    result = lift(text)
    assert result.returncode == 2
    assert [part for part in parts if part not in result.stderr] == [], result.stderr


def test_asos_agrees_with_a_separate_calculation(cli, public_data, tmp_path):
    answer = json.loads(cli("lift", public_data(ASOS), "--json", "--project", tmp_path).stdout)
    assert largest_gap(answer, asos_separately(public_data(ASOS))) < 1e-9
    assert len(answer["lifts"]) == 99 * 4
    assert len(answer["sample_ratio"]) == 78


def test_upworthy_agrees_with_a_separate_calculation(cli, public_data, tmp_path):
    options = ("--json", "--allowance", 1, "--project", tmp_path)
    answer = json.loads(cli("lift", public_data(UPWORTHY), *options).stdout)
    expected, mismatched = upworthy_separately(public_data(UPWORTHY))
    assert largest_gap(answer, expected) < 1e-9
    assert {
        check["experiment"] for check in answer["sample_ratio"] if check["mismatch"]
    } == mismatched

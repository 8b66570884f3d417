import json
import re
import shlex
import subprocess
import sys

import pytest

from darwo import InputError
from darwo.registry.models import Registry
from darwo.registry.studies import Studies
from darwo.registry.study_rounds import FIGURE_FILE, PARENT_TAG
from darwo.registry.tracking import Run, Tracking
from darwo.training.afa import steps
from tests.training.afa.logs import market_log

START = ("--threshold", "quality=0.2:0.6", "--control", "quality=0.55", "--max-ctr-loss", "1")
LIFTS = "arm,scale,scale_se,ctr,ctr_se\nfilter-1,2,0.1,-0.3,0.1\nfilter-2,6,0.1,-1.6,0.1\n"
TOTALS = (
    "arm,users,queries,impressions,clicks\ncontrol,500000,1000000,2000000,100000\n"
    "filter-1,500000,1000000,2040000,101694\nfilter-2,500000,1000000,2120000,104304\n"
)


class Tune:
    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder

    def __call__(self, *args):
        return self.cli("tune", *args, "--project", self.folder)

    def json(self, *args):
        result = self(*args, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def file(self, text):
        (self.folder / "results.csv").write_text(text)
        return self.folder / "results.csv"

    def begin(self):
        self.json("start", *START)
        self.json("ask", "--arm", "quality=0.5", "--arm", "0.4")
        return self


@pytest.fixture
def tune(cli, project, monkeypatch):
    """A study with two pending arms. Its figures are left out, as they are slow to draw."""
    monkeypatch.setattr(steps, "_draw", None)
    return Tune(cli, project.root).begin()


def test_a_study_resumes_in_another_process_and_is_followed_by_the_next(tune):
    assert tune.json("tell", tune.file(LIFTS))["changed"]
    assert not tune.json("tell", tune.file(LIFTS))["changed"]
    asked = tune.json("ask")
    command = [sys.executable, "-m", "darwo", "tune", "ask", "--json", "--project", tune.folder]
    again = subprocess.run(command, capture_output=True, check=True)
    assert (json.loads(again.stdout), again.stderr) == (asked | {"changed": False}, b"")

    shown = tune("status").stdout
    assert all(part in shown for part in ("filter-2", "+6.00%", "-1.60%", "pending", "Recommended"))
    recommended = tune.json("recommend")["thresholds"]
    assert 0.4 < recommended["quality"] < 0.52
    plan = tune.json("start", "--from", "filter", "--max-revenue-loss", "2")["plan"]
    assert (plan["control"], plan["max_ctr_loss"], plan["max_revenue_loss"]) == (recommended, 1, 2)
    assert tune.json("status")["studies"] == ["filter2", "filter"]


@pytest.mark.parametrize(
    "text",
    [
        TOTALS,
        "quality,scale,scale_se,ctr,ctr_se\n0.55,0,0,0,0\n0.5,2,0.1,-0.3,0.1\n0.4,6,0.1,-1.6,0.1\n",
        "variant,threshold,queries,ads,clicks\nC,0.4,1000000,2120000,104304\n"
        "B,0.55,1000000,2000000,100000\nA,0.5,1000000,2040000,101694\n",
    ],
)
def test_tell_reads_names_or_thresholds(tune, text):
    arms = tune.json("tell", tune.file(text))["arms"]
    lifts = [arm["lifts"][metric] for arm in arms for metric in ("scale", "ctr")]
    assert lifts == pytest.approx([2, -0.3, 6, -1.6])


def test_an_arm_that_ran_in_two_experiments_is_pooled(tune):
    text = "experiment,arm,scale,scale_se,ctr,ctr_se\na,filter-1,2,1,0,1\nb,filter-1,7,2,0,1\n"
    lifts = tune.json("tell", tune.file(text))["arms"][0]["lifts"]
    assert (lifts["scale"], lifts["scale_se"]) == pytest.approx((3, 1.25**-0.5))


def test_a_mismatch_is_refused_unless_planned_or_forced(tune):
    results = tune.file(TOTALS.replace("control,500000", "control,1000000"))
    refused = tune("tell", results)
    assert (refused.returncode, "Sample ratio mismatch" in refused.stderr) == (1, True)
    assert {arm["state"] for arm in tune.json("status")["arms"]} == {"pending"}
    assert tune.json("tell", results, "--force")["arms"][0]["forced"]
    tune.json("drop", "filter-1")
    assert not tune.json("tell", results, "--share", "control=50%", "--correct")["arms"][0][
        "forced"
    ]


def test_lifts_that_look_like_fractions_are_refused(tune):
    results = tune.file("arm,scale,scale_se,ctr,ctr_se\nfilter-1,0.02,0.001,-0.003,0.001\n")
    assert "not 0.012" in tune("tell", results).stderr
    assert tune.json("tell", results, "--force")["changed"]


def test_a_wrong_entry_is_corrected(tune):
    tune.json("tell", tune.file(LIFTS.replace(",6,", ",60,")))
    assert tune("tell", tune.file(LIFTS)).returncode == 1
    arms = tune.json("tell", tune.file(LIFTS), "--correct")["arms"]
    assert [(arm["lifts"]["scale"], arm["corrections"]) for arm in arms] == [(2, 0), (6, 1)]


def test_bad_results_name_their_row_and_store_nothing(tune):
    faults = {
        LIFTS.replace("-1.6", "NaN"): ("row 3", "ctr"),
        TOTALS.replace("104304", "9999999"): ("row 4", "clicks is above impressions"),
        TOTALS.replace("control,", "filter-3,"): ("row 2", "no control"),
        "arm,queries,ads,clicks\n1,9,9,1\n2,9,9,1\n": ("row 2", "no control"),
        "threshold,scale,scale_se,ctr,ctr_se\n0.5,1,1,1,1\n0.9,1,1,1,1\n": ("row 3", "bounds"),
        "arm,threshold,queries,ads,clicks\ncontrol,0.3,9,9,1\nB,0.5,9,9,1\n": (
            "row 2",
            "control ran",
        ),
        "arm,ctr,ctr_se\nfilter-1,1,1\n": ("row 2", "scale"),
        LIFTS.replace("filter-2", "spring-2"): ("row 3", "no arm 'spring-2'"),
    }
    for text, parts in faults.items():
        result = tune("tell", tune.file(text))
        assert (result.returncode, all(part in result.stderr for part in parts)) == (2, True), (
            result
        )
    assert {arm["state"] for arm in tune.json("status")["arms"]} == {"pending"}


def test_an_arm_outside_the_bounds_is_told_after_the_remedy_that_is_named(tune):
    results = tune.file("threshold,scale,scale_se,ctr,ctr_se\n0.4,3,0.1,0,0.1\n0.05,9,0.1,-1,0.1\n")
    remedy = shlex.split(re.search("`darwo tune (.*)`", tune("tell", results).stderr)[1])
    assert tune.json(*remedy)["plan"]["bounds"] == {"quality": [0.05, 0.6]}
    assert not tune.json(*remedy)["changed"]
    assert tune.json("tell", results)["recommendation"]["thresholds"]["quality"] < 0.2


def test_a_study_starts_from_a_log_and_then_no_longer_needs_it(tune):
    market_log().to_parquet(log := tune.folder / "log.parquet")
    started = tune.json("start", "logged", "--log", log, "--control", "US=0.55,UK=0.5", *START[4:])
    low, high = started["plan"]["bounds"]["US"]
    assert low < 0.55 < high
    log.unlink()
    arms = [arm["thresholds"] for arm in tune.json("ask")["arms"]]
    assert arms == [forecast["thresholds"] for forecast in started["forecasts"]]
    assert "starts from a log" in tune("status").stdout


def test_a_threshold_that_names_no_marketplace_is_for_other_platforms_only(cli, trained_project):
    tune, champion = Tune(cli, trained_project.root), Registry(trained_project).load("1")
    options = ("--threshold", "relevance=0.2:0.6", "--control", "0.55", *START[4:])
    assert "darwo would not serve it" in tune.json("start", "theirs", *options)["notes"][0]
    assert not tune.json("start", "uk", "--threshold", "UK=0.2:0.6", *options[2:])["notes"]
    studies = Studies(Tracking(trained_project))
    studies.open("uk").check_servable(champion, trained_project.settings)
    with pytest.raises(InputError, match=r"no marketplace 'relevance'.*'UK'"):
        studies.open("theirs").check_servable(champion, trained_project.settings)
    (tune.folder / "darwo.toml").write_text('serving.study = "ours"\n')
    assert "would filter nothing" in tune("start", "ours", *options).stderr
    assert "ours" not in studies.names()


def test_the_widest_study_fits_80_columns_with_its_numbers_whole(tune, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    names, values = ["quality", "US", "UK", "Deutschland", "AU"], "0.31234,0.4,0.4,0.4,0.4"
    bounds, control = (",".join(f"{n}={v}" for n in names) for v in ("0.2:0.6", "0.55"))
    tune.json("start", "spring-" * 4, "--threshold", bounds, "--control", control, *START[4:])
    headings = [f"threshold_{name}" for name in names]
    headings += [f"{m},{m}_se" for m in ("scale", "ctr", "quality", "revenue")]
    tune.json("tell", tune.file(f"{','.join(headings)}\n{values},12.5,1,-10.25,1,-13,1,11,1\n"))
    shown = tune("ask").stdout + tune("status").stdout
    assert all(len(line) <= 80 for line in shown.splitlines() if "mlflow ui" not in line)
    assert all(part in shown for part in ("0.31234", "+12.50% ±2.0", "-10.25% ±2.0", "+11.00%"))


def test_ask_names_each_column_that_tell_will_need(tune):
    tune.json("start", "rich", *START, "--maximize", "revenue", "--max-quality-loss", 1)
    columns = tune("ask", "--arm", "0.5").stdout.split("with columns ")[1].strip(".\n")
    rows = "control,1000000,2000000,90000,0.5,900\nrich-1,1000000,2100000,95000,0.5,950\n"
    assert "quality_mean, revenue" in columns
    assert tune.json("tell", tune.file(f"{columns}\n{rows}{rows.replace('00,0.5,9', '70,0.51,8')}"))


def test_bad_commands_name_the_cause(tune):
    faults = {
        ("start", "other"): "needs bounds",
        ("start", *START[:-1], "2"): "other settings",
        ("start", "other", *START, "--threshold", "UK=0.2:0.6"): "control",
        ("start", "other", *START[2:], "--threshold", "quality=0,2:0,6"): "not a number",
        ("start", "other", *START, "--penalty", "3"): "--method",
        ("start", "other", *START, "--min-chance", "90"): "min_chance",
        ("ask", "--arm", "0.7"): "bounds",
        ("ask", "--arm", "0.55"): "is the control",
        ("status", "--study", "other"): "Choose from: filter",
        ("drop", "filter-9"): "no arm",
    }
    for command, cause in faults.items():
        result = tune(*command)
        assert (result.returncode, cause in result.stderr) == (2, True), result
    assert tune.json("start", *START)["study"] == "filter"


def test_the_papers_method_with_a_threshold_per_marketplace(tune):
    thresholds = ("--threshold", "US=0.2:0.6,UK=0.1:0.5", "--control", "US=0.55, UK=0.4")
    tune.json("start", "paper", *thresholds, *START[4:], "--method", "paper-ei", "--penalty", "5")
    tune.json("tell", tune.file("US,UK,scale,scale_se,ctr,ctr_se\n0.5,0.3,2,0.1,-0.3,0.1\n"))
    assert tune.json("recommend")["thresholds"] == {"US": 0.5, "UK": 0.3}


def test_reading_an_empty_project_creates_nothing(cli, tmp_path):
    assert "darwo tune start" in Tune(cli, tmp_path)("status").stderr
    assert not list(tmp_path.iterdir())


def test_a_simulated_study_logs_a_figure_a_round_and_finds_a_gain(cli, project):
    tune = Tune(cli, project.root).begin()
    truth = tune.json("simulate", "--rounds", "2")["true_lifts"]
    assert truth["scale"] > 1
    assert truth["ctr"] > -1.25
    studies = Studies(Tracking(project))
    rounds = list(studies.search({PARENT_TAG: studies.open("simulated-1").run_id}))
    assert len(rounds) == 2
    for run in rounds:
        files = Run(studies.tracking, run.info.run_id).artifacts().list_artifacts()
        assert {file.path: file.file_size for file in files}[FIGURE_FILE] > 10_000
    assert tune.json("status")["study"] == "filter"
    assert tune("recommend", "--study", "simulated-1", "--train", "log.parquet").returncode == 1


def test_a_recommendation_becomes_a_model_version(cli, trained_project, monkeypatch):
    monkeypatch.setattr(steps, "_draw", None)
    tune = Tune(cli, trained_project.root).begin()
    (tune.folder / "darwo.toml").write_text('policy = "greedy"\nmax_purchase_loss = 9\n')
    tune.json("tell", tune.file(LIFTS))
    answer = tune.json("recommend", "--train", tune.folder / "log.parquet")
    registry = Registry(trained_project)
    assert registry.aliases() == {"champion": "1", "challenger": answer["version"]}
    champion, challenger = registry.load("1"), registry.load(answer["version"])
    assert challenger.quality_thresholds == answer["thresholds"]
    assert (challenger.policy, challenger.goal) == (champion.policy, champion.goal)

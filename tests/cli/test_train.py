import json
import re

import pyarrow as pa
import pytest
from msgspec.structs import replace

import darwo
from benchmarks.segments import log_of
from darwo.evaluation.lifts import Evaluation, Lift, SegmentChange
from darwo.evaluation.wording import segments_shown
from darwo.ranking.measures import MEASURES, Goal
from darwo.registry.models import Registry
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table
from tests.projects import plain_model, register


@pytest.fixture
def log(tmp_path):
    write_table(tmp_path / "log.parquet", simulate(400, 0, "high-rates"))
    return tmp_path / "log.parquet"


def test_a_training_is_a_run_with_its_regressors_nested(trained_project):
    tracking = Registry(trained_project).tracking
    runs = {run.info.run_name: run for run in tracking.client.search_runs([tracking.experiment_id])}
    parent = runs.pop("train learned v1")
    assert runs.pop("correction").data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert set(runs) == {"learned", "ols", "gbt"}
    assert parent.data.metrics["ad_revenue_lift"] > 5
    for run in runs.values():
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.params["data_fingerprint"] == parent.data.params["data_fingerprint"]
        assert 0 < run.data.metrics["r2"] < 1
        assert 0 < run.data.metrics["fallback_rate"] < 1


def test_options_reach_the_model_and_the_champions_filter_is_kept(cli, project, log):
    registry = Registry(project)
    registry.crown(register(project, replace(plain_model(), quality_thresholds={"quality": 0.4})))
    options = ["--policy", "priced", "--kl-budget", 0.3, "--max-purchase-loss", 1]
    printed = json.loads(cli("train", log, *options, "--project", project.root, "--json").stdout)
    assert (printed["version"], printed["policy"], printed["kl_budget"]) == ("2", "priced", 0.3)
    model = registry.load(registry.resolve("challenger"))
    assert (model.goal.max_purchase_loss, model.quality_thresholds) == (1, {"quality": 0.4})


def test_a_retraining_keeps_the_champions_policy_and_goal_unless_told(cli, project, log):
    def trained(*options):
        done = cli("train", log, *options, "--project", project.root, "--json")
        return json.loads(done.stdout)

    first = trained("--policy", "bonus", "--max-gmv-loss", 3, "--kl-budget", 0.4)
    Registry(project).crown(first["version"])
    again = trained()
    assert (again["policy"], again["goal"], again["kl_budget"]) == ("bonus", first["goal"], 0.4)
    told = trained("--max-gmv-loss", "unset", "--kl-budget", "unset", "--policy", "fixed")
    assert (told["policy"], told["goal"]["max_gmv_loss"]) == ("fixed", None)
    assert told["kl_budget"] != 0.4


@pytest.mark.parametrize("command", ["train", "compare"])
def test_what_is_kept_from_the_champion_is_said(cli, project, log, command):
    champion = plain_model(goal=Goal(max_purchase_loss=2.0, max_gmv_loss=3.0))
    Registry(project).crown(register(project, champion))
    printed = cli(command, log, "--max-gmv-loss", 5, "--project", project.root).stdout
    policy = ", policy = fixed" if command == "train" else ""
    assert f"\nKept from the champion: max_purchase_loss = 2.0{policy}.\n" in printed


def test_only_the_largest_segments_are_shown():
    lifts = {measure.name: Lift(1, 0, 2) for measure in MEASURES}
    segments = tuple(
        SegmentChange(**lifts, placement="", marketplace=str(i), impressions=99 - i)
        for i in range(17)
    )
    many, few = (Evaluation(**lifts, impressions=999, segments=segments[:n]) for n in (17, 16))
    assert segments_shown(many) == (segments[:16], ["--json has all 17 segments."])
    assert segments_shown(few) == (segments[:16], [])


def test_a_frame_becomes_a_champion_with_no_shell(project):
    frame = log_of(2500)
    assert darwo.check(frame, project=project.root).ok
    trained = darwo.train(frame, policy="priced", max_purchase_loss=1, project=project.root)
    assert darwo.promote(project=project.root).champion == trained.version
    assert "search in US" in repr(trained)
    assert f"{trained.model.correction.purchases} purchases" in trained._repr_html_()
    lifts = trained.to_frame().set_index(["endpoint", "segment"])
    assert lifts.loc[("/rerank", "all"), "gmv"] == trained.evaluation.gmv.value
    client = Registry(project).tracking.client
    assert "segment/search in US/gmv_lift" in client.get_run(trained.run_id).data.metrics
    assert "ad_rate_slope" in client.get_run(trained.model.correction.run_id).data.metrics


def test_a_setting_that_maps_an_unknown_column_is_refused(cli, project, log):
    (project.root / "darwo.toml").write_text('columns.postion = "rank"')
    done = cli("train", log, "--project", project.root)
    assert (done.returncode, "columns.position?" in done.stderr) == (2, True)


def test_a_log_with_only_the_required_columns(cli, project, tmp_path):
    required = ["impression_id", "item_id", "price", "ptr", "ad_rate"]
    write_table(tmp_path / "bare.csv", pa.concat_tables(simulate(300)).select(required))
    done = cli("train", tmp_path / "bare.csv", "--project", project.root)
    assert done.returncode == 0
    assert "too few to show" in done.stdout
    assert "weight 0.25 (assumed) and 6 slots (assumed)" in done.stdout
    assert "take ptr on trust" in done.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--kl-budget", 0.0001], "--max-revenue-loss"),
        (["--kl-budget", -1], "kl.budget"),
        (["--policy", "best"], "learned"),
    ],
)
def test_a_refused_training_registers_nothing(cli, project, log, options, cause):
    done = cli("train", log, *options, "--project", project.root)
    assert done.returncode == 2
    assert re.search(cause, done.stderr)
    assert Registry(project).aliases() == {}

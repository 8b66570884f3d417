import json
import shlex
from pathlib import Path

import pyarrow as pa
import pytest

from darwo.registry.tracking import Run, Tracking
from darwo.simulation.traffic import simulate
from darwo.training.policies import POLICIES

REQUIRED = ["impression_id", "item_id", "price", "ptr", "ad_rate"]


@pytest.fixture(scope="module")
def log():
    return pa.concat_tables(simulate(800, market="long-tail")).to_pandas()


def test_the_verdicts_command_ships_what_it_promised(cli, project, log, tmp_path):
    (project.root / "darwo.toml").write_text("purchase_margin = 10\nrevenue_margin = 5")
    source = tmp_path / "it's my log; 1.parquet"
    log.to_parquet(source)
    compare = ("compare", source, "--max-purchase-loss", 1, "--project", project.root, "--json")
    found = json.loads(cli(*compare).stdout)
    assert [one["policy"] for one in found["policies"]] == list(POLICIES)

    train, promote = (shlex.split(part)[1:] for part in found["verdict"]["command"].split(" && "))
    trained = json.loads(cli(*train, "--json").stdout)
    promised = next(one for one in found["policies"] if one["policy"] == trained["policy"])
    assert trained["policy"] == found["verdict"]["policy"]
    assert trained["goal"]["max_purchase_loss"] == 1
    assert trained["evaluation"]["ad_revenue"] == promised["ad_revenue"]
    assert cli(*promote).returncode == 0

    logged = Run(Tracking(project), found["run_id"]).artifacts()
    copy = Path(logged.download_artifacts("report.html", str(tmp_path)))
    assert copy.read_bytes() == (project.root / "report.html").read_bytes()

    again = json.loads(cli(*compare).stdout)
    behind = {one["policy"] for one in again["policies"] if one["behind_champion"]}
    assert "fixed" in behind
    assert trained["policy"] not in behind


def test_a_bare_log_with_a_goal_out_of_reach_is_reported_though_mlflow_is_broken(
    cli, log, tmp_path, caplog
):
    (tmp_path / ".darwo").write_text("A file where the stores should be.")
    log[REQUIRED].head(5_000).to_csv(tmp_path / "log.csv", index=False)
    out = tmp_path / "pages" / "out.html"
    result = cli(
        "compare", tmp_path / "log.csv", "--kl-budget", 0, "--out", out, "--project", tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert "darwo train" not in result.stdout
    assert "The report was not logged" in caplog.text
    for said in (" ".join(result.stdout.split()), out.read_text("utf-8")):
        assert "No prices let the priced policy meet the goal" in said
        assert "Only an A/B test shows real lift" in said
    assert "names no marketplace" in out.read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "option", "cause"),
    [("report.html", False, "darwo did not write it"), ("log.parquet", True, "End it in .html")],
)
def test_a_file_that_is_no_report_is_left_alone(cli, tmp_path, name, option, cause):
    (tmp_path / name).write_text("mine")
    out = ("--out", tmp_path / name) if option else ()
    result = cli("compare", tmp_path / "log.parquet", *out, "--project", tmp_path)
    assert (result.returncode, (tmp_path / name).read_text()) == (2, "mine")
    assert cause in result.stderr

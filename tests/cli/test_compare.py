import json
import shlex
from pathlib import Path

import pytest

import darwo
from darwo.registry.models import Registry
from darwo.registry.tracking import Run, Tracking
from darwo.training.policies import POLICIES
from tests.report.logs import market

REQUIRED = ["impression_id", "item_id", "price", "ptr", "ad_rate"]


@pytest.fixture(scope="module")
def log():
    return market(1500, placements={"item page": (6, 0.25), "search": (3, 0.6)})


def test_the_verdicts_command_ships_what_it_promised(cli, project, log, tmp_path):
    (project.root / "darwo.toml").write_text("purchase_margin = 10\nrevenue_margin = 5")
    source = tmp_path / "it's my log; 1.parquet"
    later, orders = tmp_path / "later.parquet", tmp_path / "orders.csv"
    for path, rows in ((source, log.impression_id < 700), (later, log.impression_id >= 700)):
        log[rows].drop(columns="purchased").to_parquet(path)
    log[log.purchased > 0][["impression_id", "item_id"]].to_csv(orders, index=False)
    reading = (source, later, "--outcomes", orders, "--since", "23h", "--project", project.root)
    compare = ("compare", *reading, "--max-purchase-loss", 1, "--max-gmv-loss", 4, "--json")
    found = json.loads(cli(*compare).stdout)
    assert [one["policy"] for one in found["policies"]] == list(POLICIES)

    train, promote = (shlex.split(part)[1:] for part in found["verdict"]["command"].split(" && "))
    trained = json.loads(cli(*train, "--json").stdout)
    promised = next(one for one in found["policies"] if one["policy"] == trained["policy"])
    assert trained["policy"] == found["verdict"]["policy"]
    assert (trained["goal"]["max_purchase_loss"], trained["goal"]["max_gmv_loss"]) == (1, 4)
    assert trained["purchases_seen"] == found["purchases_seen"] < log.purchased.sum()
    assert trained["evaluation"]["ad_revenue"] == promised["ad_revenue"]
    assert cli(*promote).returncode == 0

    logged = Run(Tracking(project), found["run_id"]).artifacts()
    copy = Path(logged.download_artifacts("report.html", str(tmp_path)))
    assert copy.read_bytes() == (project.root / "report.html").read_bytes()

    metrics = Tracking(project).client.get_run(found["run_id"]).data.metrics
    assert metrics[f"{trained['policy']}.gmv_lift"] == promised["gmv"]["value"]
    assert "segment/search/purchases_lift" in metrics

    again = json.loads(cli("compare", *reading, "--json").stdout)
    assert (found["champion"], again["champion"]["version"]) == (None, "1")
    assert again["goal"] == trained["goal"]
    assert again["champion"]["ad_revenue"] == promised["ad_revenue"]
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
        assert "take ptr on trust. If items with twice the ad rate sold 10% less" in said
        assert "Only an A/B test shows real lift" in said
    assert "names no marketplace" in out.read_text("utf-8")


def test_a_dataframe_with_an_exact_ptr_and_one_wild_price(project, log):
    wild = log.assign(price=log.price.mask(log.index == 20_000, 9_999_999))
    (project.root / "darwo.toml").write_text("purchase_margin = 10\nrevenue_margin = 5")
    found = darwo.compare(wild, maximize="total_revenue", max_purchase_loss=2, project=project.root)
    assert (found.cautions, found.current.realised, found.if_adverse) == ([], None, None)
    assert "9,999,999" in found.notes[0]
    assert {(one.slots, one.weight) for one in found.today} == {(6, 0.25), (3, 0.6)}
    assert "more total revenue" in found.verdict.headline
    most_ads, most_total = found.objectives
    assert most_ads.ad_revenue.value > most_total.ad_revenue.value
    assert most_ads.total_revenue.value < most_total.total_revenue.value
    assert most_ads.command.startswith("darwo.train(log, policy=")
    frame = found.to_frame().set_index("policy")
    assert frame.gmv[found.verdict.policy] == found.featured_result.gmv.value
    assert not Registry(project).aliases()
    assert repr(found).startswith(found.verdict.headline)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "80")
        lines = repr(found).splitlines()
    heading = next(at for at, line in enumerate(lines) if line.startswith("Policy"))
    assert " ".join(lines[heading].split()) == "Policy Ad revenue Purchases Total revenue GMV Gate"
    assert [line.split()[0] for line in lines[heading + 1 :][: len(POLICIES)]] == list(POLICIES)
    assert all("darwo." in line or found.report in line for line in lines if len(line) > 80)


def test_where_ad_rates_are_all_alike_there_is_nothing_to_gain(project, log):
    bare = log[REQUIRED].head(16_000).assign(ad_rate=0.05)
    found = darwo.compare(bare, project=project.root)
    assert (found.verdict.policy, found.verdict.command) == (None, None)
    assert "nothing to gain" in found.verdict.headline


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

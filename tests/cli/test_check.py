import json
import re

import darwo
from tests.tables.logs import HEADER, clean_log, written


def test_a_clean_log_passes_and_nothing_is_created(cli, tmp_path):
    log = clean_log(60)
    log.rename(columns={"timestamp": "Event Time"}).to_csv(tmp_path / "log.csv")
    done = cli("check", tmp_path / "log.csv", "--project", tmp_path, "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["ok"], answer["faults"]) == (0, True, [])
    assert (answer["impressions"], answer["rows"]) == (60, len(log))
    assert answer["ignored_columns"] == ["Event Time"]
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_faults_are_listed_for_people_and_as_json(cli, tmp_path):
    path = written(tmp_path, HEADER, "[b]1,a,1,0.1,6", "2,a,1,1.5,0")
    done = cli("check", path, "--project", tmp_path)
    assert done.returncode == 2
    for part in (
        "column ad_rate, 1 row",
        "row 2 (impression '[b]1'): '6'",
        "too small",
        "3 faults",
    ):
        assert part in done.stdout

    faults = json.loads(cli("check", path, "--project", tmp_path, "--json").stdout)["faults"]
    example = {"file": str(path), "row": 3, "value": "1.5", "impression_id": "2"}
    assert (faults[0]["column"], faults[0]["count"], faults[0]["examples"]) == ("ptr", 1, [example])


def test_train_runs_the_same_checks(cli, tmp_path):
    clean_log(60).assign(ad_rate=6).to_csv(tmp_path / "log.csv")
    checked, trained = (
        cli(c, tmp_path / "log.csv", "--project", tmp_path) for c in ("check", "train")
    )
    assert trained.returncode == 2
    assert trained.stderr.partition("Error: ")[2] in checked.stdout
    assert "is above 1" in trained.stderr


def test_a_marketplace_in_another_currency_is_a_fault(cli, tmp_path):
    rows = [f"{i},a,{1500 if i % 2 else 10},0.1,0.05,{'JP' if i % 2 else 'US'}" for i in range(80)]
    log = tmp_path / "log.csv"
    log.write_text("\n".join(["impression_id,item_id,price,ptr,ad_rate,marketplace", *rows, ""]))
    done = cli("check", log, "--project", tmp_path)
    assert (done.returncode, "'JP' are 150 times" in done.stdout) == (2, True)


def test_the_next_step_keeps_the_orders(tmp_path):
    log = darwo.simulate(60, market="long-tail", project=tmp_path).to_frame()
    orders = log.loc[log.position == 1, ["impression_id", "item_id"]]
    log.to_parquet(tmp_path / "log.parquet")
    orders.to_parquet(tmp_path / "orders.parquet")
    files = darwo.check(
        tmp_path / "log.parquet", outcomes=tmp_path / "orders.parquet", project=tmp_path
    )
    assert files.next_step.endswith(f"log.parquet --outcomes {tmp_path / 'orders.parquet'}")
    assert darwo.check(log, project=tmp_path).next_step == "darwo.compare(log)"


def test_a_warehouses_headings_get_settings_to_paste(cli, tmp_path):
    meant = {"impression_id": "REQUEST_ID", "item_id": "LISTING_ID", "price": "ITEM_PRICE"}
    meant |= {"ptr": "P_SALE", "ad_rate": "AD_RATE_PCT", "timestamp": "EVENT_TS"}
    meant |= {"marketplace": "SITE_CODE", "position": "SLOT"}
    (tmp_path / "log.csv").write_text(",".join(meant.values()) + ",USER_ID\n" + "1," * 8 + "1\n")
    shown = cli("check", tmp_path / "log.csv", "--project", tmp_path).stdout
    assert dict(re.findall(r'columns\.(\w+) = "(.+?)"', shown)) == meant
    assert "percent_columns" in shown
    assert shown.count("Unused headings") == 1

"""Outcomes joined with a decision log that is small enough to check by eye."""

import json

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import darwo
from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.tables.orders import with_orders
from darwo.tables.parquet import DECISION_LOG_KEY

# Each request has the items a, b and c. Its last field is how many of them were shown.
REQUESTS = [
    ("v1/v2", "champion", "ann", "i1", "US", 2),
    ("v1/v2", "champion", "ann", "i2", "US", 0),
    ("v1/v2", "champion", "bob", "i3", "UK", 2),
    ("v1/v2", "challenger", "cy", "i4", "US", 3),
    ("v1/v2", "challenger", "cy", "i4", "US", 3),
    ("v1/v2", "challenger", "di", "i5", "UK", 2),
    ("v0/v1", "champion", "ann", "i6", "US", 1),
    ("v0/v1", "challenger", "eve", "i7", "US", 1),
    (None, None, None, "i8", "US", 1),
]
FIELDS = ("experiment", "arm", "unit_id", "impression_id", "marketplace")


def write_log(path, version="1", share=0.1, requests=REQUESTS):
    rows = [
        dict(zip(FIELDS, request, strict=True))
        | {"item_id": item, "price": 10.0 * slot, "ad_rate": 0.1, "quality": 1 / slot}
        | {"arm_share": share if request[1] == "challenger" else 1 - share}
        | {"position": slot if slot <= shown else None}
        for *request, shown in requests
        for slot, item in enumerate("abc", 1)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, metadata={DECISION_LOG_KEY: version}), path)


@pytest.fixture
def lift(cli, tmp_path):
    write_log(tmp_path / "logged" / "2026-01-01" / "a.parquet")
    (tmp_path / "logged" / "2026-01-01" / ".unfinished.parquet").write_text("half")
    settings = '[currency_rates]\nUK = 2\n[serving]\ndecision_log = "logged"\n'
    (tmp_path / "darwo.toml").write_text(settings)

    def run(text, *options):
        (tmp_path / "outcomes.csv").write_text(text)
        answer = cli("lift", tmp_path / "outcomes.csv", "--json", "--project", tmp_path, *options)
        return json.loads(answer.stdout)

    return run


def overall(answer):
    rows = [row for row in answer["lifts"] if row["marketplace"] is None]
    assert {row["experiment"] for row in rows} == {"v1/v2"}
    return {row["metric"]: pytest.approx((row["value_control"], row["value"])) for row in rows}


def test_impressions_count_once_and_those_without_outcomes_count_nothing(lift):
    answer = lift("impression_id,clicks,revenue\ni1,1,3\ni4,1,1\ni4,1,1\ni5,1,4\ni8,1,9\n")
    assert overall(answer) == {
        "scale": (4 / 3, 5 / 2),
        "ctr": (1 / 4, 3 / 5),
        "quality": (3 / 4, (3 + 1 / 3) / 5),
        "revenue": (3 / 3, (2 + 2 * 4) / 2),
    }
    assert answer["sample_ratio"][0]["counts"] == {"champion": 2, "challenger": 2}
    assert answer["sample_ratio"][0]["planned"] == {"champion": 0.9, "challenger": 0.1}
    assert "1 of 5 rows of outcomes" in answer["notes"][0]


def test_the_stages_of_a_ramp_up_are_one_test_unless_one_is_chosen(lift, tmp_path):
    later = [("v1/v2", arm, arm, f"later {arm}", "US", 1) for arm in ("champion", "challenger")]
    write_log(tmp_path / "logged" / "b.parquet", share=0.25, requests=later)

    def planned(*options):
        checks = lift("impression_id,clicks\ni1,1\nlater champion,1\n", *options)["sample_ratio"]
        return {check["experiment"]: check["planned"]["challenger"] for check in checks}

    assert planned() == {"v1/v2": pytest.approx((4 * 0.1 + 2 * 0.25) / 6)}
    assert planned("--experiment", "v1/v2 at 25%") == {"v1/v2 at 25%": 0.25}


def test_outcomes_in_one_currency_are_not_converted_again(lift):
    for text in ("revenue_usd\ni5,4\ni1,3\n", "revenue,currency\ni5,4,USD\ni1,3,USD\n"):
        assert overall(lift(f"impression_id,{text}"))["revenue"] == (3 / 3, 4 / 2)


def test_running_totals_of_outcomes_are_not_added_up(lift):
    text = "impression_id,day,clicks\ni1,1,1\ni1,2,1\n"
    assert "cannot be --cumulative" in lift(text, "--cumulative")["error"]


def test_purchased_items_earn_their_logged_ad_fee(lift):
    answer = lift("impression_id,item_id,purchased\ni1,b,true\ni1,c,true\ni4,c,true\ni4,a,false\n")
    assert overall(answer)["revenue"] == (2 / 3, 3 / 2)


@pytest.mark.parametrize(
    "text",
    [
        "impression_id,item_id\ni1,b\ni4,c\ni4,c\n,a\n",
        "impression_id,item_id,quantity\ni1,b,3\ni4,c,1\ni4,a,0\ni5,a,-1\ni5,b,\n",
        "Request ID,Item ID,Units,Variant,User ID,Date\ni1,b,1,red,NULL,soon\ni4,c,2,blue,7,\n",
        "impression_id,item_id,orders,qty\ni1,b,1,2\ni4,c,1,1\ni4,a,1,0\ni5,a,,1\n",
        "impression_id,item_id,revenue,currency\ni1,b,20,USD\ni4,c,30,USD\n",
    ],
)
def test_orders_are_read_as_other_commands_read_them(lift, tmp_path, text):
    found = overall(lift(text))
    assert found["purchases"] == (1 / 3, 1 / 2)
    assert found["revenue"] == (2 / 3, 3 / 2)
    assert found["gmv"] == (20 / 3, 30 / 2)

    log = pa.table({"impression_id": ["i1", "i4", "i4", "i5", "i5"], "item_id": list("bcaab")})
    joined = with_orders(log, tmp_path / "outcomes.csv", Settings())
    assert joined["purchased"].to_pylist() == [1, 1, 0, 0, 0]


def test_an_ad_fee_that_the_orders_state_is_believed(lift):
    found = overall(lift("impression_id,item_id,revenue\ni1,b,1.5\ni4,c,4\n"))
    assert found["revenue"] == (1.5 / 3, 4 / 2)


def test_clicks_are_no_orders(lift, tmp_path):
    assert "purchases" not in overall(lift("impression_id,item_id,clicked\ni1,b,1\ni4,c,1\n"))
    with pytest.raises(InputError, match="does not say which rows are orders"):
        with_orders(pa.table({}), tmp_path / "outcomes.csv", Settings())


@pytest.mark.parametrize("text", ["item_id\n7,b\ni1,a\n", "purchases\n7.0,1\ni1,1\n"])
def test_ids_match_though_the_export_spells_them_otherwise(lift, tmp_path, text):
    later = [("v1/v2", "challenger", "cy", " 7.00", "US", 2)]
    write_log(tmp_path / "logged" / "b.parquet", requests=later)
    assert overall(lift(f"impression_id,{text}"))["purchases"] == (1 / 3, 1 / 3)


@pytest.mark.parametrize(
    "text",
    [
        "impression_id,item_id\ni1,b\ni4,c\n",
        "impression_id,clicks\ni1,1\ni4,1\n",
        "arm,queries,clicks\ncontrol,9,1\nnew,9,2\n",
    ],
)
def test_headings_that_are_mapped_for_the_log_get_no_note(lift, tmp_path, caplog, text):
    with (tmp_path / "darwo.toml").open("a") as settings:
        settings.write('[columns]\nmarketplace = "site_code"\npurchased = "is_sold"\n')
    assert lift(text)["lifts"]
    assert not caplog.messages


def test_orders_with_no_decision_log_are_told_of_the_option(lift, tmp_path):
    (tmp_path / "darwo.toml").unlink()
    assert lift("impression_id,item_id\ni1,b\n")["error"].startswith("To judge orders, name")


def test_the_decision_log_may_be_a_url_a_pattern_or_a_frame(lift, tmp_path):
    logged = tmp_path / "logged" / "2026-01-01"
    frame, store = pd.read_parquet(logged / "a.parquet"), fsspec.filesystem("memory")
    store.put_file(logged / "a.parquet", f"{logged}/a.parquet")
    orders = pd.DataFrame({"impression_id": ["i1", "i4"], "item_id": ["b", "c"]})
    table = pa.Table.from_pandas(frame[9:])
    for log in (f"memory://{logged}", f"{logged}/*.parquet", frame, [frame[:9], table]):
        found = darwo.lift(orders, decisions=log, project=tmp_path).to_dict()
        assert overall(found)["revenue"] == (2 / 3, 3 / 2)
    with pytest.raises(InputError, match="as the service wrote it"):
        darwo.lift(orders, decisions=frame.assign(price="dear"), project=tmp_path)


def test_the_verdict_comes_first(lift, cli, tmp_path):
    lift("impression_id,item_id\ni1,b\ni4,c\n")
    shown = cli("lift", tmp_path / "outcomes.csv", "--project", tmp_path).stdout
    assert shown.startswith("The goal of the settings is not yet decided for challenger in v1/v2")
    assert "Metrics" not in shown
    assert "currency_rates" not in shown


def test_outcomes_by_user_need_one_experiment(lift):
    text = "user_id,purchases\nbob,1\nann,1\ndi,1\n"
    assert "row 3" in lift(text)["error"]
    assert overall(lift(text, "--experiment", "v1/v2"))["purchases"] == (2 / 3, 1 / 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("impression_id,clicks\ni4,1\ni3,5\n", "row 3: clicks is above ads_shown"),
        ("impression_id,clicks\nnone,1\n", "No impression_id in the outcomes"),
        ("impression_id,likes\ni1,1\n", "Outcomes need"),
    ],
)
def test_bad_outcomes_are_refused(lift, text, message):
    assert message in lift(text)["error"]


def test_a_newer_or_damaged_log_is_refused(lift, tmp_path):
    write_log(tmp_path / "logged" / "b.parquet", version="3")
    assert "Upgrade darwo" in lift("impression_id,clicks\ni1,1\n")["error"]
    (tmp_path / "logged" / "b.parquet").write_text("cut short")
    assert "b.parquet is damaged" in lift("impression_id,clicks\ni1,1\n")["error"]

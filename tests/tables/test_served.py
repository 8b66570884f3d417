"""What a log says of what was shown and bought: positions, weights, versions and orders."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.tables.columns import check_column_names
from darwo.tables.frame import impressions_from_frame
from tests.tables.logs import assert_holds, clean_log, read, read_log

PLAIN = clean_log(30)
RANK = PLAIN.groupby("impression_id").cumcount() + 1
NUMBER = PLAIN["impression_id"].astype(int)
LOG = PLAIN.assign(
    position=RANK.where(RANK <= 3),
    placement="search",
    sample_weight=1 + NUMBER / 2,
    model_version=np.where(NUMBER % 2, "3", ""),
)


def with_orders(log, orders, **settings):
    return read_log(log, Settings(**settings), outcomes=orders)


def test_a_source_may_mix_paths_and_tables_in_memory(tmp_path):
    LOG[0::3].to_csv(tmp_path / "a.csv")
    source = [tmp_path, str(tmp_path / "a.csv"), LOG[1::3], pa.Table.from_pandas(LOG[2::3])]
    assert_holds(read(source), LOG)
    assert_holds(impressions_from_frame(LOG, Settings()), LOG)
    with pytest.raises(InputError, match="Cannot read a dict"):
        read(LOG.to_dict())


@pytest.mark.parametrize("unshown", [0, -1, r"\N", "NULL"])
def test_any_mark_for_an_ad_that_was_not_shown(caplog, unshown):
    assert_holds(read(LOG.assign(position=RANK.astype(object).where(RANK <= 3, unshown))), LOG)
    assert not caplog.text


@pytest.mark.parametrize("position", [LOG["position"], RANK])
def test_positions_from_zero_need_a_setting(position):
    with pytest.raises(InputError, match=r"reading\.first_position"):
        read(LOG.assign(position=position - 1))
    found = read(LOG.assign(position=position - 1), reading={"first_position": 0})
    assert_holds(found, LOG.assign(position=position))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": RANK.clip(upper=3)}, "position.*the same for two candidates"),
        ({"position": RANK + 0.5}, "position.*not a whole number"),
        ({"sample_weight": 0}, "sample_weight.*is not above 0"),
        ({"sample_weight": RANK}, "sample_weight.*differs within an impression"),
        ({"model_version": RANK}, "model_version.*differs within an impression"),
    ],
)
def test_faults_of_what_was_served(change, message):
    with pytest.raises(InputError, match=message):
        read(LOG.assign(**change))


@pytest.mark.parametrize("blank", [None, np.nan, "", "NULL"])
def test_a_column_that_is_blank_throughout_is_absent(blank):
    names = ["position", "sample_weight", "model_version", "purchased", "timestamp"]
    log = read(LOG.assign(**dict.fromkeys(names, blank)))
    assert [getattr(log, name) for name in names] == [None] * 5


def test_orders_mark_their_rows_once(tmp_path, caplog):
    orders = LOG.loc[LOG["purchased"] == 1, ["impression_id", "item_id"]]
    strangers = pd.DataFrame({"impression_id": ["0001", None], "item_id": ["other", "7"]})
    pd.concat([orders, orders[:5], strangers]).to_csv(tmp_path / "orders.csv")
    assert_holds(with_orders(LOG.assign(purchased=1), tmp_path / "orders.csv"), LOG)
    assert f"1 of {len(orders) + 1} orders" in caplog.text
    with pytest.raises(InputError, match=r"No order in .* matches"):
        with_orders(LOG, strangers)


@pytest.mark.parametrize(
    "amount", [{"Quantity": LOG["purchased"] * 3}, {"purchased": LOG["purchased"].astype(bool)}]
)
def test_a_row_of_outcomes_with_nothing_bought_is_no_order(amount):
    outcomes = LOG[["impression_id", "item_id"]].assign(**amount).astype(str)
    assert_holds(with_orders(LOG, outcomes, columns={"purchased": ""}), LOG)


def test_an_unknown_name_under_columns_gets_a_suggestion():
    check_column_names({"ptr": "p"}, ["ptr"])
    with pytest.raises(InputError, match=r"Did you mean columns\.position\?"):
        check_column_names({"postion": "slot"}, ["ptr", "position"])

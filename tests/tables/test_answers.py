"""Whatever the service answered, its decision log can be read."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from darwo.tables import log as log_module
from darwo.tables.parquet import DECISION_LOG_KEY
from tests.tables.logs import assert_holds, clean_log, read

DECIDED = {"arm": "champion", "source": "rule", "weight": 1.0, "bonus": 0.0}


def answers(seed, version="1", later=0):
    log = clean_log(30, seed).drop(columns="purchased")
    rank = log.groupby("impression_id").cumcount() + 1
    time = log["timestamp"] + timedelta(microseconds=later)
    return log.assign(position=rank.where(rank <= 2), model_version=version, timestamp=time)


def logged(path, rows, version="1"):
    table = pa.Table.from_pandas(rows).replace_schema_metadata({DECISION_LOG_KEY: version})
    pq.write_table(table, path, row_group_size=25)


@pytest.mark.parametrize("rows", [40, 10_000])
def test_only_the_last_answer_counts(tmp_path, monkeypatch, caplog, rows):
    monkeypatch.setattr(log_module, "PARTITION_ROWS", rows)
    last = answers(2, "2", later=2).assign(marketplace="", sample_weight=4.0)
    logged(tmp_path / "a.parquet", last, version="2")
    logged(tmp_path / "b.parquet", pd.concat([answers(0), answers(1, later=1)]))
    logged(tmp_path / "empty.parquet", last[:0])
    assert_holds(read(tmp_path), last)
    assert [("last answer counts" in note) for note in caplog.messages] == [True]


def test_a_copy_in_a_frame_is_known_by_its_columns():
    frame = pd.concat([answers(0), answers(1, later=1)]).assign(**DECIDED)
    assert_holds(read(frame.sample(frac=1, random_state=0)), answers(1, later=1))


def test_one_id_for_every_request_is_one_impression(tmp_path):
    times = pd.to_datetime(np.arange(100_000) // 2, unit="s", utc=True)
    log = answers(0).iloc[[0, 1] * 50_000].assign(timestamp=times)
    pq.write_table(pa.Table.from_pandas(log.assign(**DECIDED)), tmp_path / "a.parquet")
    assert_holds(read(tmp_path), log[-2:])


def test_ids_stay_as_they_were_sent(tmp_path):
    odd = ["100", "100.0", "a", "a ", " ", r"\N", "NULL", "1.2E+15", "True", "true"]
    pairs = pd.MultiIndex.from_product([odd, ["", *odd]], names=["impression_id", "item_id"])
    log = pairs.to_frame(index=False).assign(price=1.0, ptr=0.1, ad_rate=0.5, quality=np.inf)
    log["marketplace"] = log["impression_id"]
    logged(tmp_path / "a.parquet", log)
    assert_holds(read(tmp_path), log)


def test_settings_for_the_teams_own_files_do_not_apply(tmp_path):
    logged(tmp_path / "a.parquet", answers(0))
    reading = {"percent_columns": ["ad_rate"], "first_position": 0}
    columns = {"model_version": "", "price": "ptr"}
    assert_holds(read(tmp_path, reading=reading, columns=columns), answers(0))

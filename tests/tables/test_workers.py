"""A real Dask cluster on loopback gives the local results."""

import os
import signal
import socket
from functools import partial

import pandas as pd
import pytest

from darwo.errors import InputError, StoreError
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Rule
from darwo.settings.schema import Settings
from darwo.tables import log as log_module
from darwo.tables import workers
from darwo.tables.log import open_log
from darwo.tables.score import score_log
from tests.projects import plain_model
from tests.tables.logs import assert_holds, clean_log, read_log

distributed = pytest.importorskip("distributed")

LOG = clean_log(200)


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Half grouped Parquet and half shuffled CSV, in many pieces."""
    monkeypatch.setattr(log_module, "PARTITION_ROWS", 100)
    (tmp_path / "log").mkdir()
    LOG[:555].to_parquet(tmp_path / "log/a.parquet", row_group_size=100)
    for index in range(2):
        LOG[555 + index :: 2].sample(frac=1, random_state=0).to_csv(tmp_path / f"log/{index}.csv")
    return tmp_path / "log"


def test_scores_equal_the_local_ones(address, log, tmp_path):
    score = partial(score_log, plain_model(Rule(0.1)), "1", settings=Settings())
    assert score(log, tmp_path / "here.csv") == 200
    score(log.as_uri(), (tmp_path / "there.csv").as_uri(), scheduler=address)
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


def test_faults_equal_the_local_ones(address, log):
    LOG[:3].assign(ptr=2).to_csv(log / "bad.csv")
    messages = set()
    for scheduler in (None, address):
        with open_log(log, Settings(), scheduler) as opened, pytest.raises(InputError) as caught:
            list(opened.map(len, "Checking"))
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_orders_and_a_window_reach_the_workers(address, log, tmp_path):
    LOG[LOG["ptr"] > 0.1][["impression_id", "item_id"]].to_csv(tmp_path / "orders.csv")
    late = clean_log(203, seed=1).query("impression_id >= '0200'")
    for time, rows in late.groupby("timestamp"):
        path = log / f"{time:%Y-%m-%d/%H%M}30-0a1b.parquet"
        path.parent.mkdir()
        rows.to_parquet(path)
    options = {"scheduler": address, "outcomes": tmp_path / "orders.csv", "since": "150d"}
    recent = LOG[LOG["impression_id"] >= "0052"]
    expected = [recent.assign(purchased=(recent["ptr"] > 0.1) * 1), late.assign(purchased=0)]
    assert_holds(read_log(log, Settings(), **options), pd.concat(expected))


def test_a_worker_killed_midway_loses_nothing(address, log, tmp_path):
    killed = tmp_path / "killed"

    def die_once(part):
        if "0050" in part.impression_id.to_pylist() and not killed.exists():
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    with open_log(log, Settings(), address) as opened:
        assert_holds(Impressions.concat(list(opened.map(die_once, "Reading"))), LOG)
    assert int(killed.read_text()) != os.getpid()


def test_workers_that_cannot_see_the_working_folder_say_so(address, log):
    settings = Settings(reading={"spill_folder": "memory://only-here"})
    with pytest.raises(StoreError, match="spill_folder"), open_log(log, settings, address):
        pass


def test_an_absent_scheduler_is_named(log, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        absent = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(StoreError, match=absent), open_log(log, Settings(), absent):
            pass

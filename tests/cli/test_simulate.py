import json

import pandas as pd
import pyarrow as pa

from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from tests.tables.logs import read_log


def test_it_writes_a_log_that_darwo_reads(cli, tmp_path):
    out = tmp_path / "log.csv"
    result = cli("simulate", "--impressions", 40, "--seed", 3, "--out", out, "--json")
    rows = len(pa.concat_tables(simulate(40, 3)))
    assert json.loads(result.stdout)["rows"] == rows
    log = read_log(str(out), Settings())
    assert (len(log), len(log.ptr)) == (40, rows)


def test_exploration_shows_the_projects_slots(cli, tmp_path):
    (tmp_path / "darwo.toml").write_text("slots = 3")
    out = tmp_path / "log.parquet"
    cli("simulate", "--impressions", 40, "--explore", "--out", out, "--project", tmp_path)
    assert set(pd.read_parquet(out).position) == {1, 2, 3}


def test_an_unknown_market_leaves_no_file(cli, tmp_path):
    result = cli("simulate", "--market", "moon", "--out", tmp_path / "log.parquet")
    assert result.returncode == 2
    assert not list(tmp_path.iterdir())

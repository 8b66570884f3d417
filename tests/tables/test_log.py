"""However a log is cut into partitions, each impression comes once and whole."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from darwo.errors import InputError, StoreError
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables import log as log_module
from darwo.tables import survey
from darwo.tables.log import open_log
from tests.tables.logs import assert_holds, clean_log, findings_of, read

LOG = clean_log(60)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(log_module, "PARTITION_ROWS", 50)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    moved=st.sampled_from([0, 5, len(LOG)]),
    files=st.integers(1, 3),
    row_group=st.sampled_from([7, 50, 1000]),
)
def test_any_layout_gives_each_impression_once_in_every_pass(seed, moved, files, row_group):
    rng, order = np.random.default_rng(seed), np.arange(len(LOG))
    chosen = rng.choice(order, moved, replace=False)
    order[chosen] = rng.permutation(chosen)
    with tempfile.TemporaryDirectory() as folder:
        for index, rows in enumerate(np.array_split(order, files)):
            LOG.iloc[rows].to_parquet(Path(folder, f"{index}.parquet"), row_group_size=row_group)
        with open_log(folder, Settings()) as log:
            for _ in range(2):
                assert_holds(Impressions.concat(list(log.map(lambda part: part, "Reading"))), LOG)
                assert (log.impressions, log.rows) == (60, len(LOG))


@pytest.mark.parametrize("most_ids", [10, 10**6])
def test_parts_of_a_shuffled_log_stay_small(tmp_path, monkeypatch, most_ids):
    monkeypatch.setattr(survey, "_MOST_IDS", most_ids)
    log = clean_log(200)
    log.sample(frac=1, random_state=0).to_parquet(tmp_path / "log.parquet", row_group_size=50)
    with open_log(tmp_path, Settings()) as opened:
        parts = list(opened.map(lambda part: part, "Reading"))
    assert max(len(part.price) for part in parts) < 150
    assert_holds(Impressions.concat(parts), log)


def test_a_clash_between_distant_partitions_is_found_and_no_result_follows_a_fault(tmp_path):
    path = tmp_path / "log.parquet"
    pd.concat([LOG, LOG[:1].assign(price=1.0)]).to_parquet(path, row_group_size=50)
    (fault,), _ = findings_of(path)
    assert (fault.count, fault.examples[0]["row"]) == (1, len(LOG) + 1)

    LOG.assign(ptr=2.0).to_parquet(path, row_group_size=50)
    with open_log(path, Settings()) as log, pytest.raises(InputError, match=f"{len(LOG)} rows"):
        next(log.map(pytest.fail, "Reading"))


def test_a_file_that_vanishes_between_passes_is_a_fault(tmp_path):
    LOG.to_parquet(tmp_path / "log.parquet", row_group_size=50)
    with open_log(tmp_path, Settings()) as log:
        list(log.map(len, "Reading"))
        (tmp_path / "log.parquet").unlink()
        with pytest.raises(InputError, match="cannot be opened"):
            list(log.map(len, "Reading"))


def test_working_files_go_even_after_a_failure_or_a_kill(tmp_path):
    path, spill = tmp_path / "log.csv", tmp_path / "spill"
    LOG.to_csv(path)
    reading = {"spill_folder": str(spill)}
    with open_log(path, Settings(reading=reading)) as log:
        in_use = Path(log.folder.path)
        abandoned = in_use.with_name(f"{in_use.name}-killed")
        abandoned.mkdir()
        (abandoned / "lock").touch()
        for folder in (in_use, abandoned):
            os.utime(folder, (0, 0))
        read(path, reading=reading)
        assert list(spill.iterdir()) == [in_use]
        with pytest.raises(ZeroDivisionError):
            list(log.map(lambda part: 1 / 0, "Reading"))
    assert not list(spill.iterdir())


def test_an_unusable_working_folder_names_the_setting(tmp_path):
    LOG.to_csv(tmp_path / "log.csv")
    with pytest.raises(StoreError, match=r"reading\.spill_folder"):
        read(tmp_path / "log.csv", reading={"spill_folder": str(tmp_path / "log.csv")})

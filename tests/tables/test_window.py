"""`since` keeps exactly the recent impressions, and leaves old data unread."""

import os
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow.parquet as pq
import pytest

from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.tables import log as log_module
from darwo.tables.log import open_log
from darwo.tables.window import parse_since
from tests.tables.logs import assert_holds, clean_log, read_log

LOG = clean_log(40)  # One impression a day.
RECENT = LOG[LOG["timestamp"] >= LOG["timestamp"].max() - timedelta(7)]


def since(source, span="7d"):
    return read_log(source, Settings(), since=span)


@pytest.mark.parametrize("span", ["7d", "168 hours", timedelta(7.5), "2026-04-05"])
@pytest.mark.parametrize("rows", [30, 1000])
def test_any_layout_gives_the_same_window(tmp_path, monkeypatch, span, rows):
    monkeypatch.setattr(log_module, "PARTITION_ROWS", rows)
    shuffled = LOG.sample(frac=1, random_state=0)
    LOG.to_parquet(tmp_path / "a.parquet", row_group_size=20)
    shuffled.to_parquet(tmp_path / "b.parquet", row_group_size=100)
    LOG.assign(timestamp=LOG["timestamp"].dt.strftime("%d/%m/%Y %H:%M")).to_csv(tmp_path / "c.csv")
    LOG.assign(timestamp=LOG["timestamp"].astype("int64")).to_parquet(tmp_path / "d.parquet")
    for source in (*tmp_path.iterdir(), shuffled):
        assert_holds(since(source, span), RECENT)


def test_old_row_groups_are_not_decoded(tmp_path):
    path = tmp_path / "log.parquet"
    LOG.to_parquet(path, row_group_size=20)
    with path.open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * pq.read_metadata(path).row_group(5).column(0).dictionary_page_offset)
    assert_holds(since(path), RECENT)


def test_a_decision_logs_old_files_are_not_opened(tmp_path):
    for time, rows in LOG.groupby("timestamp"):
        path = tmp_path / f"{time:%Y-%m-%d/%H%M}30-0a1b2c3d4e5f.parquet"
        path.parent.mkdir()
        rows.to_parquet(path) if rows.index[0] in RECENT.index else path.write_bytes(b"PAR1")
    assert_holds(since(tmp_path), RECENT)
    with open_log(tmp_path, Settings(), since="2026-04-05") as log:
        assert len(log.names) == 8


def write_days(folder, suffix, whole_from, delay=timedelta(hours=1)):
    """A file for each day, written after it. Those before `whole_from` cannot be read."""
    for time, rows in LOG.groupby("timestamp"):
        path = folder / f"{rows['impression_id'].iloc[0]}.{suffix}"
        if time < whole_from:
            path.write_bytes(b"PAR1")
        elif suffix == "csv":
            rows.assign(timestamp=f"{time:%d/%m/%Y %H:%M}").to_csv(path, index=False)
        else:
            rows.to_parquet(path)
        os.utime(path, ((time + delay).timestamp(),) * 2)


@pytest.mark.parametrize(
    ("suffix", "span", "days_before"),
    [("parquet", "7d", 1), ("parquet", "2026-04-05", 1), ("csv", "2026-04-05", 14)],
)
def test_files_that_were_written_before_the_window_are_not_opened(
    tmp_path, suffix, span, days_before
):
    write_days(tmp_path, suffix, RECENT["timestamp"].min() - timedelta(days_before + 1))
    for source in (tmp_path, tmp_path / f"*.{suffix}", sorted(tmp_path.iterdir())):
        assert_holds(since(source, span), RECENT)


@pytest.mark.parametrize("delay", [timedelta(hours=-14), timedelta(-3), timedelta(-400)])
def test_a_log_that_is_dated_ahead_of_its_files_loses_nothing(tmp_path, delay):
    write_days(tmp_path, "parquet", LOG["timestamp"].min(), delay)
    assert_holds(since(tmp_path), RECENT)


def test_a_file_whose_time_is_a_placeholder_is_read(tmp_path):
    write_days(tmp_path, "parquet", LOG["timestamp"].min())
    os.utime(sorted(tmp_path.iterdir())[-2], (1, 1))
    assert_holds(since(tmp_path), RECENT)


def test_small_files_keep_their_own_rows_and_names(tmp_path):
    (day := tmp_path / "2026-05-01").mkdir()
    for second, (_, rows) in enumerate(LOG[::-1].groupby("timestamp", sort=False)):
        rows.to_parquet(day / f"0000{second:02}-0a1b.parquet")  # The newest rows come first.
    assert_holds(since(tmp_path / "*/*.parquet"), RECENT)
    RECENT[-1:].assign(impression_id="new", ptr=2.0).to_parquet(day / "000005-ffff.parquet")
    with pytest.raises(InputError, match=r"000005-ffff.parquet, column ptr(.|\n)*row 1 "):
        since(tmp_path / "*/*.parquet")


def test_an_impression_is_not_cut_at_the_start():
    log = LOG[LOG["impression_id"] <= "0001"].copy()
    log.loc[0, "timestamp"] -= timedelta(seconds=2)
    assert since(log, "1d").impression_id.to_pylist() == ["0001"]


@pytest.mark.parametrize(
    ("log", "span", "message"),
    [
        (LOG, "2030-01-01", "no impression since 2030-01-01"),
        (LOG.drop(columns="timestamp"), "7d", "column timestamp: is missing"),
        (LOG.assign(timestamp="soon"), "7d", "is not a time"),
        *((LOG, span, "Give a span such as 7d") for span in ("7", "0d", "-1d", "3 months", 7)),
    ],
)
def test_an_empty_or_unknown_window_is_refused(log, span, message):
    with pytest.raises(InputError, match=message):
        since(log, span)


def test_spans_and_times_are_parsed():
    assert parse_since("1.5h") == parse_since("90m") == timedelta(minutes=90)
    assert parse_since("2026-03-01T13:00+01:00") == datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert parse_since(pd.Timedelta("2D")) == timedelta(2)

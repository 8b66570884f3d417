"""Ids, labels and empty cells read alike in every format."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from darwo.errors import InputError
from darwo.ranking.columns import Column
from darwo.settings.schema import Settings
from darwo.tables.read import read_table
from tests.tables.logs import HEADER, clean_log, read, written

SAVERS = {
    "a.csv": pd.DataFrame.to_csv,
    "a.parquet": pd.DataFrame.to_parquet,
    "a.xlsx": pd.DataFrame.to_excel,
}


def cells(source, kind="text"):
    return read_table(source, [Column("x", kind, blanks=True)], Settings())["x"].to_pylist()


def in_every_format(folder, values):
    frame = pd.DataFrame({"x": values, "other": 1})
    for name, save in SAVERS.items():
        save(frame, folder / name)
        yield folder / name
    yield frame


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, False], ["true", "false"]),
        (["TRUE", None], ["true", None]),
        (["True", "Maybe"], ["True", "Maybe"]),
        ([100, None, 2.5], ["100", None, "2.5"]),
        (["100.0", "100"], ["100", "100"]),
        (["1.0", "1.10", "1e5"], ["1.0", "1.10", "1e5"]),
        ([Decimal("100.00"), Decimal("0.00")], ["100", "0"]),
        ([date(2026, 3, 4)], ["2026-03-04"]),
        ([datetime(2026, 3, 4, 10, 5)], ["2026-03-04 10:05:00"]),
        ([r"\N", "NULL", " ", "NA", "null", "US "], [None, None, None, "NA", "null", "US"]),
    ],
)
def test_a_cell_is_the_same_text_in_every_format(tmp_path, values, expected):
    assert [cells(source) for source in in_every_format(tmp_path, values)] == [expected] * 4


def test_a_boolean_is_the_same_number_in_every_format(tmp_path):
    found = [cells(source, "number") for source in in_every_format(tmp_path, [True, False])]
    assert found == [[1, 0]] * 4


@pytest.mark.parametrize("value", [4e17, "4.00000E+17", "1,2E+11", "12345678901234568.0"])
def test_a_rounded_id_is_a_fault_in_every_format(tmp_path, value):
    for source in in_every_format(tmp_path, [value]):
        with pytest.raises(InputError, match="cannot hold an id exactly"):
            cells(source)


@pytest.mark.parametrize("year", [1000, 9999])
@pytest.mark.parametrize("int96", [True, False])
def test_a_far_off_time_does_not_wrap_round(tmp_path, year, int96):
    table = pa.Table.from_pandas(clean_log()[:1].drop(columns="timestamp"))
    table = table.append_column("timestamp", pa.array(np.array([f"{year}-01-01"], "M8[ms]")))
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=int96)
    with pytest.raises(InputError, match="is not a time from 1970"):
        read(tmp_path)


def test_control_characters_are_spelt_out_in_messages(tmp_path):
    written(tmp_path, HEADER.replace("price", "pric\x1b"), "\x1b[2J,a,1,2,0", name="\x1b[31m.csv")
    with pytest.raises(InputError, match=r"\\x1b") as caught:
        read(tmp_path)
    assert "\x1b" not in str(caught.value)

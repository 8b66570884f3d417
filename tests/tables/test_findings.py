"""What is wrong or ambiguous gets a message with the file, the column, a count and examples."""

import pandas as pd
import pytest

from darwo.errors import InputError
from tests.tables.logs import HEADER, assert_holds, clean_log, findings_of, read, written

GOOD = "1,a,9.5,0.04,0.06"


def summary(findings):
    return {(f.column, f.problem, f.count, *(e["row"] for e in f.examples)) for f in findings}


def test_all_faults_come_in_one_pass_with_the_rows_that_an_editor_shows(tmp_path):
    path = written(
        tmp_path,
        "A title",
        f"{HEADER},purchased",
        "1,a,9.5,0.04,6,1",
        "",
        "1,b,9.5",
        "1,c,-1,1.2,7,maybe",
        "2,a,1e999,0.1,0.1,2",
        "1,a,9.6,0.04,0.06,1",
        ",z,$4,,0.1,0",
    )
    assert summary(findings_of(path)[0]) == {
        ("ad_rate", "is above 1", 2, 3, 6),
        (None, "has more or fewer cells than the header", 1, 5),
        ("price", "is below 0", 1, 6),
        ("ptr", "is above 1", 1, 6),
        ("purchased", "is neither true nor false", 2, 6, 7),
        ("price", "is infinite", 1, 7),
        ("item_id", "is twice in an impression, with different values", 1, 8),
        ("impression_id", "is empty", 1, 9),
        ("price", "is not a number", 1, 9),
        ("ptr", "is empty", 1, 9),
    }
    with pytest.raises(InputError, match="Found 10 faults") as caught:
        read(path)
    assert f"{path}, column ad_rate, 2 rows: is above 1." in str(caught.value)
    assert "row 3 (impression '1'): '6'" in str(caught.value)


def test_a_fault_in_many_files_is_told_once_and_a_broken_file_hides_nothing(tmp_path):
    for index in range(5):
        written(tmp_path, HEADER, f"{index},a,1,2,0", name=f"{index}.csv")
    (tmp_path / "5.parquet").write_bytes(b"PAR1 and then nothing")
    written(tmp_path, "impression_id,item_id,price,ptr", "9,a,-1,0.1", name="6.csv")
    faults = {fault.column: fault for fault in findings_of(tmp_path)[0]}
    assert set(faults) == {None, "ptr", "ad_rate", "price"}
    assert "0.csv and 4 more files, column ptr, 5 rows" in str(faults["ptr"])
    assert "2.csv row 2" in str(faults["ptr"])


def test_a_rate_in_percent_needs_its_sign_or_a_setting(tmp_path):
    path = written(tmp_path, "impression_id,item_id,price,ptr,Ad Rate (%)", "1,a,1,0.1,5.6")
    with pytest.raises(InputError, match=r"Ad Rate \(%\).*percent_columns"):
        read(path)
    assert read(path, reading={"percent_columns": ["ad_rate"]}).ad_rate.tolist() == [0.056]


def test_day_and_month_are_settled_by_any_date_in_the_log_or_by_a_setting(tmp_path):
    def day(**settings):
        return str(pd.Timestamp(read(tmp_path, **settings).timestamp[0], unit="us").date())

    header = f"{HEADER},timestamp"
    written(tmp_path, header, f"{GOOD},03/04/2026", "1,b,1,0,0,03/04/2026", name="a.csv")
    with pytest.raises(InputError, match=r"2 rows: could have the day or the month first"):
        day()
    assert day(reading={"date_order": "month-first"}) == "2026-03-04"
    written(tmp_path, header, "2,a,1,0,0,14/04/2026", name="b.csv")
    assert day() == "2026-04-03"
    written(tmp_path, header, "3,a,1,0,0,04/14/2026", name="c.csv")
    with pytest.raises(InputError, match="could have the day or the month first"):
        day()


@pytest.mark.parametrize(
    "time", ["soon", "10:30", "2026-13-45", "2026-03-04 10:00 CST", "-5", "1e30"]
)
def test_an_unreadable_time_is_a_fault(tmp_path, time):
    with pytest.raises(InputError, match="column timestamp, 1 row: is not a time"):
        read(written(tmp_path, f"{HEADER},timestamp", f"{GOOD},{time}"))


def test_eight_digits_are_a_date_and_a_small_number_gets_a_note(tmp_path, caplog):
    log = read(written(tmp_path, f"{HEADER},timestamp", f"{GOOD},20260304", "2,a,1,0,0,46085"))
    assert log.timestamp.tolist() == [pd.Timestamp("2026-03-04").value // 1000, 46085 * 10**6]
    assert "not as a spreadsheet's days" in caplog.text


@pytest.mark.parametrize(
    ("row", "price"),
    [("1.234;0,1;0", 1234), ("1,234;0,1;0", 1.234), ("1.234;0.1;0", 1.234), ("1,234;0.1;0", 1234)],
)
def test_the_numbers_beside_it_settle_a_decimal_mark(tmp_path, row, price):
    assert read(written(tmp_path, HEADER.replace(",", ";"), f"1;a;{row}")).price.tolist() == [price]


def test_an_unsettled_decimal_mark_is_a_fault(tmp_path):
    path = written(tmp_path, HEADER.replace(",", ";"), "1;a;1.234;1;0")
    with pytest.raises(InputError, match="could have a decimal mark or a thousands separator"):
        read(path)
    assert read(path, reading={"decimal_mark": ","}).price.tolist() == [1234]


def test_an_exact_copy_is_counted_once_and_said_so(tmp_path, caplog):
    log = clean_log()
    log.to_parquet(tmp_path / "a.parquet")
    log[3:10].to_csv(tmp_path / "b.csv")
    assert_holds(read(tmp_path), log)
    assert "b.csv, column item_id, 7 rows: repeats an earlier row exactly" in caplog.text


@pytest.mark.parametrize("step", [1, -1])
def test_context_that_differs_does_not_depend_on_the_order_of_rows(tmp_path, caplog, step):
    rows = [f"{GOOD},1700000009,US", "1,b,1,0,0,1700000001,UK"][::step]
    path = written(tmp_path, f"{HEADER},timestamp,marketplace", *rows)
    with pytest.raises(InputError, match="column marketplace, 1 row: differs within"):
        read(path)
    assert read(path, columns={"marketplace": ""}).timestamp.tolist() == [1700000001 * 10**6]
    assert "takes its earliest time" in caplog.text


@pytest.mark.parametrize("last", ["1,c,1,0,0,plate", '1,c,1,0,0,12" plate'])
def test_a_stray_quote_cannot_swallow_rows(tmp_path, last):
    path = written(tmp_path, f"{HEADER},title", f'{GOOD},"Big mug', last)
    with pytest.raises(InputError, match="quote that is not closed"):
        read(path)


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        (HEADER.replace("ad_rate", "ad_rates"), {}, 'columns.ad_rate = "ad_rates"'),
        (HEADER.replace("ptr", "p"), {"p": "ptr"}, 'Did you mean columns.ptr = "p"'),
        (f"{HEADER},site", {"marketplce": "site"}, "Did you mean columns.marketplace"),
        (HEADER.replace("item_id", "Site"), {}, "your heading.*Unused headings: 'Site'"),
        (f"{HEADER},price", {}, "could be 'price' or 'price'"),
    ],
)
def test_a_doubtful_heading_gets_a_suggestion(tmp_path, header, columns, message):
    row = GOOD + ",1" * (header.count(",") - 4)
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, header, row), columns=columns)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("item_id", 2.0**60, "cannot hold an id exactly"),
        ("price", [1.0], "has the type list"),
        ("impression_id", {"a": 1}, "has the type struct"),
        ("timestamp", [1], "has the type list"),
        ("price", 1e16, "is above 1e"),
    ],
)
def test_a_column_of_the_wrong_type_is_a_fault(tmp_path, column, value, message):
    clean_log()[:1].assign(**{column: [value]}).to_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match=f"column {column}, 1 row: .*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("size", [20_000, 20_001, 90_000])
def test_the_limit_is_20000_candidates(tmp_path, size):
    log = pd.DataFrame({"item_id": range(size)}).assign(impression_id=1, price=1, ptr=0, ad_rate=0)
    log.to_parquet(tmp_path / "log.parquet")
    expected = {("impression_id", "has more than 20,000 candidates", size, 1)}
    assert summary(findings_of(tmp_path)[0]) == (expected if size > 20_000 else set())


def test_a_column_that_only_some_files_have_gets_a_note(tmp_path, caplog):
    written(tmp_path, HEADER, GOOD, name="a.csv")
    written(tmp_path, f"{HEADER},marketplace", "2,a,1,0,0,US", name="b.csv")
    assert read(tmp_path).marketplace.to_pylist() == ["", "US"]
    assert "a.csv, column marketplace: is missing, though other files have it" in caplog.text

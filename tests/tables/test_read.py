import openpyxl
import pytest

from darwo.errors import InputError
from darwo.ranking.columns import Column
from darwo.settings.schema import Settings
from darwo.tables.read import place, read_table
from tests.tables.logs import written

COLUMNS = [
    Column("arm", "text", aliases=("variant",)),
    Column("clicks", low=0),
    Column("lift", "percent", required=False),
    Column("share", "rate", required=False),
]


def read(path, rest=False, **reading):
    return read_table(path, COLUMNS, Settings(reading=reading), rest)


def workbook(path, *titles):
    book = openpyxl.Workbook()
    book.active.append(["Some notes"])
    for title in titles:
        sheet = book.create_sheet(title)
        for row in (["Week 1"], [], ["Variant", "Clicks", "Lift (%)", "Share"]):
            sheet.append(row)
        for row in ([7, 1200, 0.012, 0.07], [], ["NA", "1,300.0", None, 0.5]):
            sheet.append(row)
        sheet["A4"].number_format = "000"
        sheet["C4"].number_format = sheet["D4"].number_format = "0.0%"
        sheet["Z200000"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    return path


def test_a_workbook_is_read_as_it_looks(tmp_path):
    table = read(workbook(tmp_path / "results.xlsx", "Results"))
    assert table.select(["arm", "clicks", "lift", "share"]).to_pydict() == {
        "arm": ["007", "NA"],
        "clicks": [1200, 1300],
        "lift": [1.2, None],
        "share": [0.07, 0.5],
    }
    assert place(table, 1) == f"{tmp_path / 'results.xlsx'} row 6"


def test_two_likely_sheets_need_a_setting(tmp_path):
    path = workbook(tmp_path / "results.xlsx", "Week 1", "Week 2")
    with pytest.raises(InputError, match=r"'Week 1', 'Week 2'(.|\n)*reading\.sheet"):
        read(path)
    assert len(read(path, sheet="Week 2")) == 2


def test_the_rest_is_kept_as_the_file_has_it(tmp_path):
    folder = tmp_path / "week=01"
    folder.mkdir()
    written(folder, ",Arm,Note,Clicks", "0,a,007,3")
    (row,) = read(tmp_path, rest=True).drop(["_file", "_row"]).to_pylist()
    assert row == {"arm": "a", "Note": "007", "clicks": 3, "week": "01"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,1", "b,2", "Total,3"], "is a total of the rows above"),
        (['a,"1,200"'], "could have a decimal mark"),
        (["a,5%"], "is not a number"),
        (["a,"], "column clicks, 1 row: is empty"),
        ([], "has no rows"),
    ],
)
def test_faults_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, "arm,clicks", *rows))

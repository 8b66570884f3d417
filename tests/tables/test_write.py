import csv
import errno

import fsspec
import pyarrow as pa
import pytest

from darwo.errors import InputError, StoreError
from darwo.tables.write import replacing, write_table
from tests.tables.logs import assert_holds, clean_log, read


@pytest.mark.parametrize("suffix", ["parquet", "CSV", "tsv", "jsonl", "csv.gz", "jsonl.gz"])
@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_what_is_written_reads_back_and_is_the_same_each_time(tmp_path, scheme, suffix):
    log, target = clean_log(), f"{scheme}{tmp_path}/new[1]/log[1].{suffix}"
    table = pa.Table.from_pandas(log)
    fs, path = fsspec.url_to_fs(target)
    contents = set()
    for _ in range(2):
        write_table(target, [table[:10], table[10:]])
        contents.add(fs.cat_file(path))
    assert len(contents) == len(fs.find(str(tmp_path))) == 1
    assert_holds(read(target), log)


def test_text_in_a_csv_cannot_run_as_a_formula(tmp_path):
    risky, safe = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\tx", " =x"], ["-5", "007", "a=b"]
    ids = pa.array(risky + safe)
    slates = [[one] for one in ids.to_pylist()]
    table = pa.table({"=id": ids, "coded": ids.dictionary_encode(), "slate": slates})
    write_table(tmp_path / "out.csv", table.append_column("lift", pa.repeat(-1.5, len(ids))))
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[0] == "'=id"
    assert [row[0] for row in rows] == [f"'{one}" for one in risky] + safe
    assert rows[0] == ["'=1+1", "'=1+1", '["=1+1"]', "-1.5"]


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Disk full"), StoreError)],
)
def test_a_failure_midway_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    def tables():
        yield pa.table({"a": [1]})
        raise failure

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(raised):
        write_table(tmp_path / "out.csv", tables())
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "old")]


def test_replacing_keeps_links_and_permissions(tmp_path):
    private, link = tmp_path / "private", tmp_path / "link"
    private.touch(0o600)
    link.symlink_to(private)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("name", ["out.xyz", "out", "out.parquet.gz", "folder.csv"])
def test_an_unusable_name_is_refused(tmp_path, name):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=name):
        write_table(tmp_path / name, pa.table({"a": [1]}))

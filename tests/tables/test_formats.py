"""Every ordinary way to save a log gives the values of the clean one."""

import bz2
import gzip
import json
from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from darwo.errors import InputError
from tests.tables.logs import HEADER, assert_holds, clean_log, findings_of, read, written

LOG = clean_log()
CSV = LOG.to_csv(index=False)
LINES = CSV.splitlines()
JSON_LINES = LOG.to_json(orient="records", lines=True, date_format="iso")
SECONDS = LOG["timestamp"].astype("int64") // 10**9
NUMBERS = ["price", "ptr", "ad_rate"]
PAGE = ["impression_id", "timestamp", "marketplace", "category", "seed_item_id"]
LISTS = LOG.groupby(PAGE).agg(list).reset_index()
NESTED = LISTS[PAGE].assign(
    ads=[rows.drop(columns=PAGE).to_dict("records") for _, rows in LOG.groupby(PAGE)]
)


def csv_with(sep=",", decimal=".", **columns):
    return LOG.assign(**columns).to_csv(index=False, sep=sep, decimal=decimal)


def dates(pattern):
    return csv_with(timestamp=LOG["timestamp"].dt.strftime(pattern))


def parquet(frame=LOG, **types):
    table = pa.Table.from_pandas(frame)
    for name, kind in types.items():
        values = table[name].cast(pa.string()) if pa.types.is_decimal(kind) else table[name]
        table = table.drop(name).append_column(name, values.cast(kind, safe=False))
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


def some_zones():
    zones = ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT12:%M:%S+02:00", "%Y-%m-%d %H:%M:%S.000 UTC"]
    return [time.strftime(zones[i % 3]) for i, time in enumerate(LOG["timestamp"])]


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


FILES = {
    "clean.csv": CSV,
    "clean.tsv": csv_with("\t"),
    "pipes.txt": csv_with("|"),
    "clean.jsonl": JSON_LINES,
    "array.json": LOG.to_json(orient="records", date_format="iso", indent=2),
    "milliseconds.jsonl": LOG.to_json(orient="records", lines=True, date_format="epoch"),
    "bom-crlf-blank.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "clean.csv.gz": gzip.compress(CSV.encode()),
    "clean.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "clean.csv.bz2": bz2.compress(CSV.encode()),
    "level-5.csv.bz2": bz2.compress(CSV.encode(), 5),
    "clean.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "joined.csv.gz": gzip.compress(CSV[:500].encode()) + gzip.compress(CSV[500:].encode()),
    "clean.parquet": parquet(),
    "parquet-with-no-suffix": parquet(),
    "shuffled.csv": LOG.sample(frac=1, random_state=0).to_csv(),
    "shuffled.parquet": parquet(LOG.sample(frac=1, random_state=0)),
    "ids-as-index.parquet": parquet(LOG.set_index(["impression_id", "item_id"])),
    "more-columns.csv": LOG.assign(title='12" plate,\nblue').iloc[:, ::-1].to_csv(index=False),
    "bom.csv": "\ufeff" + CSV,
    "utf-16.tsv": csv_with("\t").encode("utf-16"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "quoted.csv": LOG.to_csv(index=False, quoting=1),
    "spaces.csv": CSV.replace(",", ", "),
    "decimal-commas.csv": csv_with(";", ","),
    "decimal-commas-quoted.csv": csv_with(",", ","),
    "thousands-points.csv": csv_with(";", ",", price=LOG["price"].map(german)),
    "thousands-commas.csv": csv_with(price=LOG["price"].map("{:,.2f}".format)),
    "title.csv": '\ufeffAds, by price; "March\r\n\r\n# exported today\n' + CSV,
    "padded-title.csv": "Report" + "," * 9 + "\n" + CSV,
    "empty-rows.csv": "\n".join([*LINES[:3], "", "  ", "," * 9, ",,", *LINES[3:], "", ""]),
    "headings.csv": LOG.rename(columns=lambda n: n.replace("_", " ").title()).to_csv(index=False),
    "percent.csv": csv_with(ad_rate=LOG["ad_rate"].map("{:.1%}".format)),
    "percent-commas.csv": csv_with(
        ";", ",", ad_rate=[f"{100 * rate:.1f} %".replace(".", ",") for rate in LOG["ad_rate"]]
    ),
    "float32.parquet": parquet(**dict.fromkeys(NUMBERS, pa.float32())),
    "decimal.parquet": parquet(**dict.fromkeys(NUMBERS, pa.decimal128(38, 18))),
    "text-numbers.parquet": parquet(**dict.fromkeys(NUMBERS, pa.string())),
    "other-strings.parquet": parquet(item_id=pa.large_string(), impression_id=pa.binary()),
    "categories.parquet": parquet(LOG.astype({"item_id": "category", "category": "category"})),
    "zoned.parquet": parquet(timestamp=pa.timestamp("ms", "Asia/Tokyo")),
    "zones.csv": csv_with(timestamp=some_zones()),
    "browser.csv": dates("%a %b %d %Y 19:%M:%S GMT+0900 (Japan Standard Time)"),
    "utc-minus.csv": dates("%Y-%m-%d 05:%M:%S UTC-5"),
    "nested.jsonl": NESTED.to_json(orient="records", lines=True, date_format="iso"),
    "nested.parquet": parquet(NESTED),
    "nested-json.csv": NESTED.assign(ads=[json.dumps(a, indent=1) for a in NESTED["ads"]]).to_csv(),
    "nested-json.parquet": parquet(NESTED.assign(ads=NESTED["ads"].map(json.dumps))),
    "lists.parquet": parquet(LISTS),
    "record-of-lists.jsonl": NESTED.assign(
        ads=LISTS.drop(columns=PAGE).to_dict("records"), price=-1
    ).to_json(orient="records", lines=True, date_format="iso"),
    "day-first.csv": dates("%d/%m/%Y %H:%M"),
    "month-first.csv": dates("%m/%d/%Y %I:%M %p"),
    "month-names.csv": dates("%d %b %Y %H:%M"),
    "seconds.csv": csv_with(timestamp=SECONDS),
    "milliseconds.csv": csv_with(timestamp=SECONDS * 1000),
    "seconds.parquet": parquet(LOG.assign(timestamp=SECONDS.astype(float))),
    "nanoseconds.parquet": parquet(LOG.assign(timestamp=SECONDS * 10**9)),
    "labels.csv": csv_with(purchased=np.where(LOG["purchased"], "TRUE", "false")),
    "labels.parquet": parquet(purchased=pa.bool_()),
}


def saved(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_a_variant_gives_the_clean_values_and_no_note(tmp_path, caplog, name):
    assert_holds(read(saved(tmp_path, name, FILES[name])), LOG)
    assert not caplog.text


def test_nested_candidates_may_be_few_odd_or_faulty(tmp_path):
    def page(name, *ids, ptr=0.1):
        ads = [{"item_id": one, "price": 1, "ptr": ptr, "ad_rate": 0} for one in ids]
        return {"impression_id": name, "ads": ads, "tags": ["a"]}

    pages = [page(1, 2**70, "007"), page(2), {"impression_id": 3}, page(4, 7)]
    for source in (written(tmp_path, *map(json.dumps, pages), name="a.jsonl"), pd.DataFrame(pages)):
        log = read(source)
        assert (log.item_id.to_pylist(), log.sizes.tolist()) == ([str(2**70), "007", "7"], [2, 1])
    with pytest.raises(InputError, match=r"ptr, 2 rows: is above 1.\n +row 1 "):
        read(pd.DataFrame([page(1, "a"), page(2, "a", "b", ptr=2)]))
    with pytest.raises(InputError, match="lists of different lengths"):
        read(LISTS.assign(price=LISTS["price"].str[1:]))


def test_a_spark_folder_has_partition_columns_and_markers(tmp_path, caplog):
    pq.write_to_dataset(pa.Table.from_pandas(LOG), tmp_path, ["marketplace", "seed_item_id"])
    for marker in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-1.parquet", "a_$folder$"):
        saved(tmp_path, marker, b"junk")
    saved(tmp_path, "lost+found/12", b"junk")
    saved(tmp_path, "part-empty.csv", b"")
    saved(tmp_path, "README.md", b"An export")
    assert_holds(read(tmp_path), LOG)
    assert "README.md is not named like a table, and was skipped" in caplog.text


def test_an_impression_may_be_spread_over_files_of_any_format(tmp_path):
    LOG[0::3].to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    LOG[1::3].to_parquet(tmp_path / "b.parquet")
    LOG[2::3].to_json(tmp_path / "c.jsonl", orient="records", lines=True, date_format="iso")
    LOG[:0].to_parquet(tmp_path / "d.parquet")
    assert_holds(read(tmp_path), LOG)
    assert_holds(read(tmp_path / "*.parquet"), LOG[1::3])


def test_a_linked_folder_is_read(tmp_path):
    saved(tmp_path, "log/a.csv", LOG[:20].to_csv())
    saved(tmp_path, "elsewhere/b.csv", LOG[20:].to_csv())
    (tmp_path / "log/more").symlink_to(tmp_path / "elsewhere")
    assert_holds(read(tmp_path / "log"), LOG)


@pytest.mark.parametrize("name", ["clean.csv", "clean.parquet", "clean.jsonl.gz"])
def test_a_url_is_read_and_can_hold_the_working_files(tmp_path, name):
    root, content = f"memory://{tmp_path.name}", FILES[name]
    memory = fsspec.filesystem("memory")
    memory.pipe(f"{root}/log/{name}", content if isinstance(content, bytes) else content.encode())
    assert_holds(read(f"{root}/log", reading={"spill_folder": f"{root}/spill"}), LOG)
    assert not memory.find(f"{root}/spill")


def test_numeric_ids_are_their_digits(tmp_path):
    rows = [
        {"impression_id": 1, "item_id": 12345678901234567890123, "seed_item_id": 5},
        {"impression_id": "1", "item_id": "007", "seed_item_id": 5.0},
        {"impression_id": 2, "item_id": 7, "seed_item_id": float("nan")},
    ]
    numbers = {"price": 1, "ptr": 0.1, "ad_rate": 0}
    log = read(written(tmp_path, *(json.dumps(row | numbers) for row in rows), name="a.jsonl"))
    assert log.item_id.to_pylist() == ["12345678901234567890123", "007", "7"]
    assert log.seed_item_id.to_pylist() == ["5", ""]

    ids = {"impression_id": np.uint64([2**64 - 1]), "item_id": [Decimal(10**25)]}
    pd.DataFrame(ids | numbers | {"seed_item_id": 22423.0}).to_parquet(tmp_path / "a.parquet")
    log = read(tmp_path / "a.parquet")
    found = [column[0].as_py() for column in (log.impression_id, log.item_id, log.seed_item_id)]
    assert found == [str(2**64 - 1), str(10**25), "22423"]


def test_columns_can_be_mapped_or_ignored(tmp_path):
    theirs = LOG.rename(columns={"ptr": "P Sale", "item_id": "price", "price": "cost"})
    theirs.assign(ptr=9, category=np.arange(len(LOG))).to_csv(tmp_path / "log.csv")
    mapping = {"ptr": "p_sale", "item_id": "price", "price": "cost", "category": ""}
    assert_holds(read(tmp_path / "log.csv", columns=mapping), LOG.assign(category=""))


def test_empty_optional_columns_are_no_fault(tmp_path):
    header = f"{HEADER},fee_rate,quality,timestamp,marketplace"
    log = read(written(tmp_path, header, "1,a,1,0.1,0.1,,NA,,", "1,b,1,0.1,0.1,9%,,,"))
    assert log.timestamp is None
    np.testing.assert_array_equal(log.fee_rate, [np.nan, 0.09])
    assert np.isnan(log.quality).all()


def test_another_encoding_is_named_in_the_settings(tmp_path):
    path = saved(tmp_path, "log.csv", CSV.encode("cp1252"))
    with pytest.raises(InputError, match=r"is not UTF-8(.|\n)*reading\.encoding"):
        read(path)
    assert_holds(read(path, reading={"encoding": "cp1252"}), LOG)


@pytest.mark.parametrize(
    "name", ["clean.csv", "clean.jsonl", "clean.csv.gz", "clean.jsonl.gz", "clean.parquet"]
)
def test_a_file_cut_anywhere_but_between_rows_is_never_read_in_silence(tmp_path, name):
    content = saved(tmp_path, name, FILES[name]).read_bytes()
    for end in [*range(0, len(content) - 2, len(content) // 15), len(content) - 2]:
        if name.endswith((".gz", ".parquet")) or not content[:end].endswith((b"\n", b"}")):
            faults, notes = findings_of(saved(tmp_path, name, content[:end]))
            assert faults or "cut short" in str(notes[0])
            assert all(name in str(fault) for fault in faults)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "", "has no rows"),
        ("log.csv", HEADER + "\n", "has no rows"),
        ("log.csv", "just some words\n", "column item_id: is missing"),
        ("log.png", b"\x89PNG\r\n\x1a\n\0\0\0", "is not Parquet, CSV"),
        ("log.xlsx", b"PK\x03\x04 and no more", "cut off or damaged"),
        ("log.parquet", b"", "cut off or damaged"),
        ("_delta_log/0.json", "{}", "include deleted rows"),
        ("_SUCCESS", "", "holds no Parquet, CSV"),
    ],
)
def test_what_is_no_log_is_refused_with_the_cause(tmp_path, name, content, message):
    path = saved(tmp_path, name, content)
    with pytest.raises(InputError, match=message):
        read(tmp_path if name.startswith("_") else path)


def test_a_missing_path_is_named_without_its_secrets(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv: there is no such file"):
        read(tmp_path / "nowhere.csv")
    with pytest.raises(InputError) as caught:
        read("memory://me:secret@bucket/log.csv?signature=secret")
    assert "secret" not in str(caught.value)


def test_a_newer_decision_log_is_refused(tmp_path):
    table = pa.Table.from_pandas(LOG).replace_schema_metadata({"darwo.decision_log": "3"})
    pq.write_table(table, tmp_path / "log.parquet")
    with pytest.raises(InputError, match="newer darwo"):
        read(tmp_path)

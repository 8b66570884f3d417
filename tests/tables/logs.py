"""A small clean log, and a way to compare what was read with it."""

import numpy as np
import pandas as pd

from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables.grouping import in_id_order
from darwo.tables.log import open_log

HEADER = "impression_id,item_id,price,ptr,ad_rate"
ODD_IDS = ["007", "7", "NA", "null", "NaN", "1e5", "12345678901234567890", "true", "café", "1.10"]
CONTEXT = ["impression_id", "marketplace", "category", "seed_item_id", "timestamp"]
CONTEXT += ["placement", "sample_weight", "model_version"]


def clean_log(impressions=12, seed=0):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, len(ODD_IDS) + 1, impressions)
    owner = np.repeat(np.arange(impressions), sizes)
    return pd.DataFrame(
        {
            "impression_id": [f"{i:04}" for i in owner],
            "timestamp": pd.Timestamp("2026-03-04 10:00", tz="UTC") + pd.to_timedelta(owner, "D"),
            "marketplace": np.array(["US", "NA", "United Kingdom"])[owner % 3],
            "category": np.array(["mugs", "tea/coffee"])[owner % 2],
            "seed_item_id": [f"0{i % 5}" for i in owner],
            "item_id": np.concatenate([rng.permutation(ODD_IDS)[:size] for size in sizes]),
            "price": rng.integers(1, 300_000, len(owner)) / 100,
            "ptr": rng.integers(1, 2000, len(owner)) / 10_000,
            "ad_rate": rng.integers(0, 200, len(owner)) / 1000,
            "purchased": rng.integers(0, 2, len(owner)),
        }
    )


def rows_of(impressions):
    """Impressions as a frame again, in a fixed order."""
    names = [*CONTEXT, "item_id", "price", "ptr", "ad_rate", "purchased", "fee_rate", "quality"]
    names.append("position")
    columns = {n: np.asarray(c) for n in names if (c := getattr(impressions, n)) is not None}
    frame = pd.DataFrame(
        {n: c[impressions.owners] if n in CONTEXT else c for n, c in columns.items()}
    )
    if "timestamp" in frame:
        frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit="us", utc=True)
    return in_order(frame)


def in_order(frame):
    return frame.sort_values(["impression_id", "item_id"], ignore_index=True)


def assert_holds(impressions, expected):
    assert len(impressions) == expected["impression_id"].nunique()
    found, expected = rows_of(impressions)[expected.columns], in_order(expected)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


def read_log(source, settings, **options):
    """A whole log in memory, in order of impression id."""
    with open_log(source, settings, **options) as log:
        impressions = Impressions.concat(list(log.map(lambda part: part, "Reading the log")))
    return impressions.take(in_id_order(impressions.impression_id))


def read(path, **settings):
    return read_log(path, Settings(**settings))


def findings_of(path, **settings):
    """The faults and the notes."""
    with open_log(path, Settings(**settings)) as log:
        list(log.scan(len, "Checking"))
    return log.findings.listed(log.names)


def written(folder, *lines, name="log.csv"):
    (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return folder / name

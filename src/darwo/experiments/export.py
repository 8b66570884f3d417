"""A platform's export as it was read, before its form is known."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
import pyarrow as pa

from darwo.errors import InputError
from darwo.experiments.columns import CONVERTED, IDS, heading_of, result_columns
from darwo.ranking.columns import LOG_COLUMNS
from darwo.settings.schema import Settings
from darwo.tables.read import FILE, ROW, place, read_table
from darwo.tables.sources import Source

STAND_INS = (
    ("clicked", "clicks"),
    ("purchased", "purchases"),
    ("bucket", "arm"),
    ("bucket", "hash_bucket"),
)
"""Headings that mean another column, if the export lacks that one."""


@dataclass(frozen=True)
class Export:
    rows: pd.DataFrame
    place: Callable[[int], str] = "row {}".format
    """Where the user finds the row with this index."""
    notes: list[str] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    served: pd.DataFrame | None = None
    """From the decision log: each arm's version and expected measures, by segment."""
    converted: Collection[str] = ()
    """The metrics whose money is in one currency already."""

    def refuse(self, faulty: pd.Series, message: str) -> None:
        """Stop at the first faulty row, if there is one."""
        if faulty.any():
            rows = faulty.index[faulty].unique()
            others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            raise InputError(f"{self.place(rows.min())}{others}: {message}")

    def refuse_empty(self, rows: pd.DataFrame, names: Collection[str]) -> None:
        for name in names:
            self.refuse(rows[name].isna(), f"{name} is empty or NaN. Fill it in, with 0 for none.")


def read_export(source: Source, settings: Settings, thresholds: Collection[str] = ()) -> Export:
    of_logs = [column.name for column in LOG_COLUMNS]
    columns = result_columns(thresholds)
    return export_of(read_table(source, columns, settings, unremarked=of_logs), settings)


def export_of(table: pa.Table, settings: Settings) -> Export:
    """From a table that `read_table` gave."""
    where = partial(place, table.select([FILE, ROW]))
    columns = {name: table[name] for name in table.column_names if name not in (FILE, ROW)}
    del table  # Each column is freed once it is converted.
    for name, meant in STAND_INS:
        if name in columns and meant not in columns:
            columns[meant] = columns.pop(name)
    money = {name: name.replace(CONVERTED, "revenue") for name in columns if CONVERTED in name}
    if money.values() & columns.keys():
        money = {}
    rows = frame_of(columns).rename(columns=money, copy=False)
    labels = [
        settings.columns.get("revenue", ""),
        *(rows["metric"].unique() if "metric" in rows else ()),
    ]
    converted = bool(money) or CONVERTED in map(heading_of, labels)
    return Export(rows, where, settings=settings, converted=["revenue"] * converted)


def frame_of(columns: dict[str, pa.ChunkedArray]) -> pd.DataFrame:
    """Empties `columns`. No text becomes a Python object: ids stay Arrow's, labels are coded."""
    series = {}
    for name in list(columns):
        how = {"types_mapper": pd.ArrowDtype} if name in IDS else {"strings_to_categorical": True}
        series[name] = columns.pop(name).to_pandas(**how)
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(series, copy=False)

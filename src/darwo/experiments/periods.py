"""Rows by day either hold that day alone, or all days so far. Summing the latter is wrong."""

import pandas as pd

from darwo.errors import InputError
from darwo.experiments.export import Export

GROWTH = 1.5
"""Counts that never fall, and grow by this factor, may well be running totals."""


def is_cumulative(rows: pd.DataFrame, cumulative: bool | None) -> bool:
    """As the user says, or else as the heading of the days does."""
    return "day" in rows and ("time_since_start" in rows if cumulative is None else cumulative)


def latest_if_cumulative(
    export: Export, rows: pd.DataFrame, series: list[str], size: str | None, cumulative: bool | None
) -> pd.DataFrame:
    """Of running totals, the last row of each series, without its day. Other rows as they are."""
    if "day" not in rows or cumulative is False:
        return rows
    times = _times(rows["day"])
    if is_cumulative(rows, cumulative):
        if times is None and size is None:
            raise InputError("It is unclear which day is the latest. Write days as 2026-01-31.")
        export.refuse(rows.duplicated([*series, "day"]), "this row's day and arm occur twice.")
        export.notes.append("The rows are running totals, so only the latest of each arm counts.")
        ordered = rows.iloc[(rows[size] if times is None else times).argsort(kind="stable")]
        return ordered.drop_duplicates(series, keep="last").sort_index().drop(columns="day")
    orders = [rows, rows[::-1]] if times is None else [rows.iloc[times.argsort(kind="stable")]]
    if size and any(_rises(ordered, series, size) for ordered in orders):
        raise InputError(
            f"The column {size} rises from day to day, as a running total would. Add "
            "--cumulative if each row includes the days before it, and --daily if not."
        )
    return rows


def _rises(rows: pd.DataFrame, series: list[str], size: str) -> bool:
    sizes = rows.groupby([*series, "day"], sort=False)[size].sum().groupby(series)
    return bool(not (sizes.diff() < 0).any() and sizes.last().sum() >= GROWTH * sizes.first().sum())


def _times(days: pd.Series) -> pd.Series | None:
    """Something to sort by, if the days are numbers or ISO dates. 01/02 could be either month."""
    labels = pd.Series(days.unique())
    times = pd.to_numeric(labels, errors="coerce")
    if labels.str.match(r"\d{4}-\d\d-\d\d").all():
        times = labels.rank()
    return days.map(dict(zip(labels, times, strict=True))) if times.notna().all() else None

"""Rows by day either hold that day alone, or all days so far. Summing the latter is wrong."""

import pandas as pd

from darwo.errors import InputError
from darwo.training.afa.evaluator.export import Export

GROWTH = 1.5
"""Counts that never fall, and grow by this factor, may well be running totals."""


def latest_if_cumulative(
    export: Export, rows: pd.DataFrame, series: list[str], size: str | None, cumulative: bool | None
) -> pd.DataFrame:
    """Of running totals, the last row of each series, without its day. Other rows as they are."""
    if "day" not in rows or cumulative is False:
        return rows
    ordered = rows.iloc[_times(rows["day"]).argsort(kind="stable")]
    if cumulative or "time_since_start" in rows:
        export.refuse(rows.duplicated([*series, "day"]), "this row's day and arm occur twice.")
        export.notes.append("The rows are running totals, so only the latest of each arm counts.")
        return ordered.drop_duplicates(series, keep="last").sort_index().drop(columns="day")
    if size is not None:
        sizes = ordered.groupby([*series, "day"], sort=False)[size].sum().groupby(series)
        if not (sizes.diff() < 0).any() and (sizes.last() >= GROWTH * sizes.first()).all():
            raise InputError(
                f"The column {size} rises from day to day, as a running total would. Add "
                "--cumulative if each row includes the days before it, and --daily if not."
            )
    return rows


def _times(days: pd.Series) -> pd.Series:
    """Something to sort by: the number, else the date, else the order in the file."""
    labels = pd.Series(days.unique())
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.isna().any():
        numbers = labels.rank() if labels.str.match(r"\d{4}-\d\d-\d\d").all() else labels.index
    return days.map(dict(zip(labels, numbers, strict=True)))

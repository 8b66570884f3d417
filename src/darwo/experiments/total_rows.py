"""The first form of results: totals per arm, day or user."""

import numpy as np
import pandas as pd

from darwo.errors import InputError
from darwo.experiments.arms import with_controls
from darwo.experiments.export import Export
from darwo.experiments.lifts import ARM, GROUP
from darwo.experiments.marketplaces import without_unlike_overall
from darwo.experiments.measured import Design, Measured
from darwo.experiments.periods import is_cumulative, latest_if_cumulative
from darwo.experiments.totals import lifts_from_totals, ratios, traffic_column


def measure_totals(export: Export, rows: pd.DataFrame, design: Design) -> Measured:
    rows = _with_quality_sum(export, _with_traffic(with_controls(export, rows, design)))
    metrics = ratios(rows.columns)
    if not metrics:
        raise InputError(
            "The results have no metric that darwo knows. Give queries or users with any of "
            "ads_shown, clicks, revenue, quality and purchases; or mean, variance and count; or "
            "lifts with standard errors, such as ctr and ctr_se. "
            "Map other headings under [columns] in darwo.toml."
        )
    _check_totals(export, rows)
    formulas = "; ".join(f"{name} = {' / '.join(ratio)}" for name, ratio in metrics.items())
    export.notes.append(f"Metrics: {formulas}.")
    rows = _without_subtotals(export, rows)
    lifts, counts = _measure(export, rows, design)
    traffic = rows["users" if "unit_id" in rows else next(iter(metrics.values())).bottom]
    return Measured(without_unlike_overall(export, lifts, rows, traffic), counts)


def _measure(export: Export, rows: pd.DataFrame, design: Design) -> Measured:
    size = traffic_column(rows.columns)
    if "unit_id" in rows:
        if design.cumulative:
            rows = latest_if_cumulative(export, rows, [*GROUP, "arm", "unit_id"], None, True)
        return Measured(lifts_from_totals(rows, "unit_id"), _count_users(export, rows))
    if is_cumulative(rows, design.cumulative):
        rows = _running_together(export, rows)
    rows = latest_if_cumulative(export, rows, [*GROUP, "arm"], size, design.cumulative)
    if "impression_id" not in rows:
        export.refuse(_repeats(rows), "this row repeats an earlier one. Remove it.")
    if "day" in rows:
        return Measured(lifts_from_totals(rows, "day"), _count_traffic(_shared_days(export, rows)))
    several = rows.duplicated([*GROUP, "arm"]).groupby(rows["experiment"]).transform("any")
    by = rows.get("impression_id", np.arange(len(rows)))
    lifts = lifts_from_totals(rows.assign(row=pd.Series(by, rows.index).where(several, 0)), "row")
    return Measured(lifts, _count_traffic(rows))


def _with_traffic(rows: pd.DataFrame) -> pd.DataFrame:
    """Where no column counts the traffic, the rows' ids may."""
    if "queries" not in rows and "impression_id" in rows:
        return rows.assign(queries=1.0 - rows.duplicated([*ARM, "impression_id"]))
    if "users" not in rows and ("unit_id" in rows or "count" in rows):
        return rows.assign(users=rows.get("count", 1.0))
    return rows


def _with_quality_sum(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """A row's mean quality counts as often as the row has ads."""
    name = next((name for name in ("quality_sum", "quality_mean", "quality") if name in rows), None)
    ratio = ratios([*rows.columns, "quality_sum"]).get("quality")
    if name in (None, "quality_sum") or ratio is None:
        return rows
    if name == "quality":
        export.refuse(
            rows[name] > 1,
            "quality is above 1, so it could be a mean or a sum. "
            "Head the column quality_mean or quality_sum.",
        )
    ads = rows[ratio.bottom]
    export.refuse(rows[name].isna() & (ads > 0), f"{name} is empty or NaN. Fill it in.")
    return rows.assign(quality_sum=rows[name].fillna(0) * ads)


def _check_totals(export: Export, rows: pd.DataFrame) -> None:
    metrics = ratios(rows.columns)
    for column in dict.fromkeys(column for ratio in metrics.values() for column in ratio):
        export.refuse(
            rows[column].isna(), f"{column} is empty or NaN. Fill it in, with 0 for none."
        )
    if "purchases" in rows:
        export.refuse(rows["purchases"] < 0, "purchases is negative. Correct it.")
    if "ctr" in metrics and (seen := metrics["ctr"].bottom) in ("impressions", "ads_shown"):
        export.refuse(
            rows["clicks"] > rows[seen],
            f"clicks is above {seen}. Correct it, and see that the columns are not swapped.",
        )


def _without_subtotals(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows for "all" marketplaces would count twice beside the marketplaces' own."""
    local = rows["marketplace"] != ""
    subtotal = ~local & local.groupby(rows["experiment"]).transform("any")
    if not subtotal.any():
        return rows
    unnamed = export.rows["marketplace"].reindex(rows.index).isna()
    if "unit_id" not in rows:
        export.refuse(
            subtotal & unnamed, "marketplace is empty. Name it, or remove a row of totals."
        )
    return rows[~subtotal | unnamed]


def _repeats(rows: pd.DataFrame) -> pd.Series:
    """A row that is there twice. Among many rows, equal ones may be different users."""
    keys = [*GROUP, "arm", *({"day"} & set(rows))]
    values = [column for ratio in ratios(rows.columns).values() for column in ratio]
    pairs = rows.groupby(keys)["arm"].transform("size") == 2
    return pairs & rows.duplicated([*keys, *values])


def _has_every_arm(rows: pd.DataFrame) -> pd.Series:
    """For each row, whether its day has all the arms of its experiment."""
    arms = rows.groupby("experiment")["arm"].transform("nunique")
    return rows.groupby(["experiment", "day"])["arm"].transform("nunique") == arms


def _running_together(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """Running totals compare only as of one day, so an arm that stopped early ends them all."""
    shared = _has_every_arm(rows)
    export.refuse(
        ~shared.groupby(rows["experiment"]).transform("any"),
        "no day has the running totals of every arm. Export them as of one day.",
    )
    if not shared.all():
        export.notes.append("Some days lack an arm, and are left out.")
    return rows[shared]


def _shared_days(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    shared = _has_every_arm(rows)
    if not shared.all():
        export.notes.append(
            "Some days lack an arm. An arm is compared on those it shares with the control."
        )
    return rows[shared]


def _count_users(export: Export, rows: pd.DataFrame) -> pd.Series:
    users = rows.drop_duplicates([*ARM, "unit_id"])
    if strays := users.duplicated(["experiment", "unit_id"]).sum():
        export.notes.append(
            f"{strays:,} users are in more than one arm, which shrinks lifts. Check the split."
        )
    return users.groupby(ARM, sort=False).size().rename("users")


def _count_traffic(rows: pd.DataFrame) -> pd.Series | None:
    """Ads shown are no measure of the split: moving them is the filter's very purpose."""
    name = next((name for name in ("users", "queries", "impressions") if name in rows), None)
    if name is None:
        return None
    counted = "daily users" if name == "users" and "day" in rows else name
    return rows.groupby(ARM, sort=False)[name].sum().rename(counted)

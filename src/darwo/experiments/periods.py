"""Periods: running totals, and the day on which each user entered the test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from darwo.errors import InputError
from darwo.experiments.metrics import first_of
from darwo.experiments.units import (
    LABELS,
    TEST,
    Units,
    group_codes,
    is_first,
    paired_codes,
    with_columns,
)

GROWTH = 1.5
"""Counts that never fall, and grow by this factor, may well be running totals."""
SERIES = [label for label in LABELS if label != "day"]
SAMPLE, FEWEST_STEPS = 100_000, 30
SWITCHED = 0.05
"""With this share of the smallest arm's users in two arms, a ramp-up has moved users."""


def with_times(units: Units) -> Units:
    """Gives the cells a `time` to sort by, and the number of `days` that their test ran."""
    cells = units.cells
    day = cells["day"]
    if day.str.match(r"\d{4}-\d\d-\d\d").all():
        moments = pd.to_datetime(day, format="ISO8601", utc=True, errors="coerce")
        time = (moments - moments.min()) / pd.Timedelta(days=1)
    else:
        time = pd.to_numeric(day, errors="coerce").rank(method="dense")
    time = time.where(
        time.notna().all() | np.zeros(len(time), bool)
    )  # 01/02 could be either month.
    days = time.groupby(cells["experiment"]).transform("max") + 1
    days -= time.groupby(cells["experiment"]).transform("min")
    days = days.fillna(day.groupby(cells["experiment"]).transform("nunique"))
    return replace(units, cells=cells.assign(time=time, days=days))


def without_running_totals(units: Units, cumulative: bool | None) -> Units:
    """Of running totals only the latest count. The user or the days' heading says if they are."""
    if (units.cells["day"] == "").all():
        return units
    if cumulative or (cumulative is None and "time_since_start" in units.export.rows):
        return _latest(units)
    if units.basis == "given":
        units.export.refuse(
            pd.Series(~is_first(units.groups(SERIES)), units.rows.index),
            "this arm's lift is given twice. Keep one, or add --cumulative.",
        )
    elif cumulative is None and (name := _rising(units)):
        raise InputError(
            f"The column {name} rises from day to day, as a running total would. Add "
            "--cumulative if each row includes the days before it, and --daily if not."
        )
    return units


def _latest(units: Units) -> Units:
    """Running totals compare only as of one day, so an arm that stopped early ends them all."""
    cells, export, by_user = units.cells, units.export, units.basis == "users"
    tests, time = group_codes(cells, TEST), cells["time"]
    if time.isna().any():
        if units.basis == "given":
            raise InputError("It is unclear which day is the latest. Write days as 2026-01-31.")
        sizes = pd.Series(units.by_cell(units.rows[units.traffic]))
        time = sizes.groupby([tests, cells["day"]]).transform("sum")
    twice = pd.Series(~is_first(units.groups(LABELS, by_user)), units.rows.index)
    export.refuse(twice, "this row's day and arm occur twice.")
    arms = cells["arm"].groupby([tests, cells["day"]]).transform("nunique")
    complete = (arms == cells["arm"].groupby(tests).transform("nunique")) | (units.basis == "given")
    end = time.where(complete).groupby(tests).transform("max")
    units.refuse(
        end.isna(), "no day has the running totals of every arm. Export them as of one day."
    )
    export.notes.append("The rows are running totals: only the latest with every arm count.")
    time = units.by_row(time.where(time <= end))
    units = units.only(time == time.groupby(units.groups(SERIES, by_user)).transform("max"))
    if units.basis == "days":
        rows = with_columns(units.rows, unit=np.arange(len(units.rows)))
        units = replace(units, rows=rows, basis="rows")
    return units.relabelled(day="", time=0.0)


def _rising(units: Units) -> str:
    """The name of a count that never falls and grows, in every arm or for every user."""
    by_user, time = units.basis == "users", units.cells["time"]
    name = next(
        total for total in (units.traffic, *units.totals) if not by_user or total != "users"
    )
    series = units.groups(SERIES, by_user)
    sampled = series < SAMPLE
    steps = pd.DataFrame({"series": series[sampled], "size": units.rows[name].array[sampled]})
    orders = (
        [time] if time.notna().all() else [s * group_codes(units.cells, ["day"]) for s in (1, -1)]
    )
    for order in orders:
        sample = steps.assign(time=np.asarray(order)[units.cell[sampled]])
        sizes = sample.groupby(["series", "time"])["size"].sum().groupby("series")
        changes = sizes.diff()
        grows = sizes.last().sum() >= GROWTH * sizes.first().sum()
        if (
            grows
            and not (changes < 0).any()
            and (not by_user or (changes > 0).sum() >= FEWEST_STEPS)
        ):
            return name
    return ""


def with_assignments(units: Units) -> Units:
    """Gives the cells the traffic `assigned` to them. A user counts once, on entering an arm."""
    if units.basis == "users":
        return _by_entry(units)
    columns = units.export.rows.columns if units.summarised else units.rows.columns
    name = "count" if units.summarised else first_of(columns, "users", "queries", "impressions")
    counted = (first_of(columns, "count", "users", "queries") or name) if units.summarised else name
    if counted == "users" and units.cells["day"].nunique() > 1:
        counted = "daily users"
    assigned = units.by_cell(units.rows[name or units.traffic])
    cells = units.cells.assign(assigned=assigned)
    return replace(units, cells=cells, counted=counted.replace("count", "samples"))


def _by_entry(units: Units) -> Units:
    """A user's period is the first day that they came, which no arm can have changed.

    Where a ramp-up moved users between arms, it is each day within that cohort.
    """
    cells, unit = units.cells, units.rows["unit"].to_numpy()
    in_arm = units.groups(["arm"], with_unit=True)
    moved = int(in_arm.max() - unit.max())
    if moved:
        units.export.notes.append(
            f"{moved:,} users are in more than one arm, which shrinks lifts. Check the split."
        )
    date = cells["day"].str.replace(r"^(\d{4}-\d\d-\d\d).+", r"\1", regex=True)
    dates = date[cells["time"].sort_values(kind="stable").index].unique()
    day = units.by_row(pd.Index(dates).get_indexer(date).astype(np.int32)).to_numpy()
    entered = np.ones(len(unit), bool)
    if in_arm.max() + 1 < len(unit):
        entered = day == _least(day, in_arm)
        entered[entered] = is_first(in_arm[entered])
    if unit.max() + 1 == len(unit):
        units = units.relabelled(day=date)
    elif len(dates) > 1:
        sizes = np.bincount(units.groups(["experiment", "arm"]), entered)
        cohort = _least(day, unit)
        cell = paired_codes(cohort, units.cell)
        first = np.flatnonzero(is_first(cell))
        first = first[np.argsort(cell[first])]
        cells = cells.assign(day=date).iloc[units.cell[first]].reset_index(drop=True)
        cells["cohort" if moved > SWITCHED * sizes.min() else "day"] = dates[cohort[first]]
        cells["time"] = pd.Index(dates).get_indexer(cells["day"])
        units = replace(units, cells=cells, rows=with_columns(units.rows, cell=cell)).relabelled()
    cells = units.cells.assign(assigned=units.by_cell(entered))
    return replace(units, cells=cells, counted="users")


def _least(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    least = np.full(groups.max() + 1, values.max())
    np.minimum.at(least, groups, values)
    return np.asarray(least[groups])

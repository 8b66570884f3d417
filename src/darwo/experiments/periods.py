"""Periods: running totals, and the day on which each user entered the test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from darwo.errors import InputError
from darwo.experiments.codes import group_codes, is_first, paired_codes
from darwo.experiments.units import LABELS, TEST, Units, with_columns

GROWTH = 1.5
"""Counts that never fall, and grow by this factor, may well be running totals."""
ACROSS_DAYS = [label for label in LABELS if label != "day"]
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
        number = day.str.replace(r"(?i)^(day|week|stage) ", "", regex=True)
        time = pd.to_numeric(number, errors="coerce").rank(method="dense")
    if time.isna().any():  # 01/02 could be either month.
        time *= np.nan
    times = time.groupby(cells["experiment"])
    days = times.transform("max") - times.transform("min") + 1
    days = days.fillna(day.groupby(cells["experiment"]).transform("nunique"))
    return replace(units, cells=cells.assign(time=time, days=days))


def without_running_totals(units: Units, cumulative: bool | None) -> Units:
    """Of running totals only the latest count. The user or the days' heading says if they are."""
    from_log = units.export.served is not None
    if from_log and cumulative:
        raise InputError("Outcomes are added up, so they cannot be --cumulative. Keep the latest.")
    if from_log or (units.cells["day"] == "").all():
        return units
    if cumulative or (cumulative is None and "time_since_start" in units.export.rows):
        return _latest(units)
    if units.basis == "given":
        units.refuse_repeats(
            ACROSS_DAYS, "this arm's lift is given twice. Keep one, or add --cumulative."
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
    units.refuse_repeats(LABELS, "this row's day and arm occur twice.")
    arms = cells["arm"].groupby([tests, cells["day"]]).transform("nunique")
    complete = (arms == cells["arm"].groupby(tests).transform("nunique")) | (units.basis == "given")
    end = time.where(complete).groupby(tests).transform("max")
    units.refuse(
        end.isna(), "no day has the running totals of every arm. Export them as of one day."
    )
    export.notes.append("The rows are running totals: only the latest with every arm count.")
    time = units.by_row(time.where(time <= end))
    units = units.only(time == time.groupby(units.groups(ACROSS_DAYS, by_user)).transform("max"))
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
    series = units.groups(ACROSS_DAYS, by_user)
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
    """Gives the cells the traffic `assigned` to them. A user counts once, on entering the test."""
    if units.basis == "users":
        units, assigned = _by_entry(units)
    else:
        name = "count" if units.summarised else units.counted.removeprefix("daily ")
        assigned = units.rows[name or units.traffic].to_numpy()
    return replace(units, cells=units.cells.assign(assigned=units.by_cell(assigned)))


def _by_entry(units: Units) -> tuple[Units, np.ndarray]:
    """A user's period is the first day that they came, which no arm can have changed.

    Where a ramp-up moved users between arms, it is each day within that cohort.
    Also returns whether each row is its user's entry.
    """
    cells, unit = units.cells, units.rows["unit"].to_numpy()
    date = cells["day"].str.replace(r"^(\d{4}-\d\d-\d\d).+", r"\1", regex=True)
    if unit.max() + 1 == len(unit):
        return units.relabelled(day=date), np.ones(len(unit), bool)
    dates = pd.Index(date[cells["time"].sort_values(kind="stable").index].unique())
    day = dates.get_indexer(date).astype(np.int32)[units.cell]
    cohort, in_arm = _least(day, unit), units.groups(["arm"], with_unit=True)
    entered = day == cohort
    entered[entered] = is_first(in_arm[entered])
    cells = cells.assign(day=date, ramped=_ramped(units, in_arm))
    if len(dates) == 1:
        return units, entered
    cell = paired_codes(cohort, units.cell)
    row = np.zeros(cell.max() + 1, np.int32)
    row[cell] = np.arange(len(cell), dtype=np.int32)
    cells, since = cells.iloc[units.cell[row]].reset_index(drop=True), dates[cohort[row]]
    cells["cohort"] = since.where(cells["ramped"], "")
    period = cells["day"].where(cells["ramped"], since)
    cells["arm_share"] = cells["arm_share"].where(cells["day"] == period)
    units = replace(units, cells=cells, rows=with_columns(units.rows, cell=cell))
    return units.relabelled(day=period, time=dates.get_indexer(period)), entered


def _ramped(units: Units, in_arm: np.ndarray) -> pd.Series:
    """For each cell, whether a ramp-up moved its test's users: many, or any as its plan changed."""
    cells = units.cells
    test, sizes = cells["experiment"], pd.Series(units.by_cell(is_first(in_arm)))
    moved = sizes - units.by_cell(is_first(units.rows["unit"].to_numpy()))
    shares = cells.groupby(["experiment", "marketplace", "arm"])["arm_share"].transform("nunique")
    planned = (shares > 1).groupby(test).transform("any")
    if unplanned := int(moved[~planned].sum()):
        units.export.notes.append(
            f"{unplanned:,} users are in more than one arm, which shrinks lifts. Check the split."
        )
    smallest = sizes.groupby([test, cells["arm"]]).transform("sum").groupby(test).transform("min")
    return moved.groupby(test).transform("sum") > SWITCHED * smallest * ~planned


def _least(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    least = np.full(groups.max() + 1, values.max())
    np.minimum.at(least, groups, values)
    return np.asarray(least[groups])

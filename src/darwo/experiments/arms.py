"""Which arm of each experiment is the control."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from darwo.experiments.design import Design
from darwo.experiments.units import Units

CONTROL_NAMES = (
    *("control", "ctrl", "baseline", "holdback", "champion", "original", "holdout", "off"),
)
NO_ARM = (
    "No arm column was found, so the results do not say which arm each row is. Add a column arm, "
    'or put columns.arm = "your heading" in darwo.toml'
)


def with_controls(units: Units, design: Design) -> Units:
    """Gives the cells a column `control`, unless their form has done so."""
    cells = units.cells
    if "control" in cells:
        return units
    arms = cells.drop_duplicates(["experiment", "arm"])
    rank = _rank_as_control(arms, design)
    is_control = rank == rank.groupby(arms["experiment"]).transform("min")
    is_control &= is_control.groupby(arms["experiment"]).transform("sum") == 1
    if (is_control & (rank >= len(CONTROL_NAMES))).any():
        units.export.notes.append(
            "No arm is named control, so the first is taken. Choose with --control."
        )
    control = cells["experiment"].map(arms[is_control].set_index("experiment")["arm"])
    units.refuse(
        control.isna() & ~cells["experiment"].duplicated(),
        f"there is no control among the arms {listed(cells['arm'][control.isna()].unique())}. "
        "Add the control's rows, or say which arm it is with --control NAME.",
    )
    return replace(units, cells=cells.assign(control=control))


def listed(names: Iterable[str], most: int = 6) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" * (len(shown) > most))


def _rank_as_control(arms: pd.DataFrame, design: Design) -> pd.Series:
    """An arm's claim to be the control: the lowest wins, and NaN has none."""
    names = arms["arm"].str.casefold()
    if design.control is not None:
        return names.map({design.control.casefold(): 0})
    if "is_control" in arms:
        return arms["is_control"].map({1: 0})
    rank = names.map({name: rank for rank, name in enumerate(CONTROL_NAMES)})
    rank = rank.mask(rank.isna() & names.str.contains(r"(?<![a-z])control(?![a-z])"), 1)
    plain = names.str.fullmatch(r"\d{1,9}|(?:variant |group )?[a-z]") & design.first_as_control
    order = names.str.zfill(9).rank(method="dense") + len(CONTROL_NAMES)
    return rank.fillna(order.where(plain.groupby(arms["experiment"]).transform("all")))

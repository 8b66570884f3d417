"""No verdict may rest on a few users who dwarf the rest, such as bots."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from darwo.experiments.arms import listed
from darwo.experiments.codes import Codes
from darwo.experiments.units import SEGMENT, Units

TIMES_USUAL, SHARE_OF_SQUARES = 20, 0.05
"""A unit dominates with this many times the mean of a total, and this share of its squares."""
SERIES = ["experiment", *SEGMENT, "arm", "metric"]


def with_dominant_users(
    units: Units, lifts: pd.DataFrame, measure: Callable[[Units], pd.DataFrame]
) -> pd.DataFrame:
    """Where such users move a lift by over its error, or decide its sign, they are named, and its
    interval is stretched over the one without them. They stay in: a large buyer is real."""
    dominant = _dominant(units) if units.basis in ("users", "rows") else np.zeros(0, int)
    if not len(dominant):
        return lifts
    theirs = units.rows["unit"].isin(dominant)
    others = replace(units, export=replace(units.export, notes=[])).set_aside(theirs)
    without = lifts[SERIES].merge(measure(others), how="left", on=SERIES).set_axis(lifts.index)
    shift = (lifts["lift"] - without["lift"]).abs()
    sign, sign_without = (1 * (of["low"] > 0) - (of["high"] < 0) for of in (lifts, without))
    decided = (sign != 0) & (sign != sign_without)
    swayed = lifts["low"].notna() & (shift > without["se"] / np.where(decided, 4, 1))
    if not swayed.any():
        return lifts
    rows = units.rows[theirs].drop_duplicates("unit")
    rows = rows.iloc[pd.Index(rows["unit"]).get_indexer(dominant)]
    places = map(units.export.place, rows.index)
    changes = "; ".join(
        f"{' '.join(filter(None, row[[*SEGMENT, 'metric']]))} is {without['lift'][index]:+.2f}%"
        for index, row in lifts[swayed].head(4).iterrows()
    )
    units.export.notes.append(
        f"A few {units.basis} dwarf the rest: {listed(rows.get('unit_id', places), 5)}. Without "
        f"them, {changes}. Intervals span both answers: remove any that are bots."
    )
    low, high = np.fmin(lifts["low"], without["low"]), np.fmax(lifts["high"], without["high"])
    reach = np.maximum(lifts["lift"] - low, high - lifts["lift"])
    spanned = lifts.assign(low=low, high=high, reach=reach)
    spanned["p_value"] = np.fmax(lifts["p_value"], without["p_value"])
    spanned["se"] = lifts["se"] * reach / lifts["reach"]
    return lifts.mask(swayed, spanned, axis=0)


def _dominant(units: Units) -> Codes:
    """The units that dominate a total of their arm in their marketplace, the largest first."""
    unit = units.rows["unit"].to_numpy()
    group = np.zeros(unit.max() + 1, np.int32)
    group[unit] = units.groups(["experiment", "marketplace", "arm"])
    found = [pd.Series(dtype=float)]
    for name in set(units.totals) - {"users"}:
        size = np.bincount(unit, units.rows[name])
        total = np.bincount(group, np.abs(size, out=size))
        active = np.bincount(group[size > 0], minlength=len(total))
        size *= size  # In place, to spare memory.
        large = np.flatnonzero(size > (SHARE_OF_SQUARES * np.bincount(group, size))[group])
        home, size = group[large], np.sqrt(size[large])
        dwarfs = size * (active[home] - 1) > TIMES_USUAL * (total[home] - size)
        found.append(pd.Series(size * active[home] / total[home], large)[dwarfs])
    ranked = pd.concat(found).sort_values(ascending=False, kind="stable")
    return np.asarray(ranked.index.unique(), int)

"""Faults in a table of units that would give a wrong lift. Each is mended, or refused by row."""

from dataclasses import replace

import numpy as np
import pandas as pd

from darwo.experiments.codes import group_codes, id_codes, is_first, paired_codes
from darwo.experiments.columns import IDS
from darwo.experiments.metrics import OUTCOMES
from darwo.experiments.units import LABELS, SEGMENT, TEST, Units

TOTAL = r"(?i)\(?(all|overall|(grand |sub-?)?totals?:?)\)?"
ADDS_UP = "this row adds up other rows. Remove it."
LARGE_ROW = 1000
"""Rows with this much traffic do not agree in three totals by chance."""


def with_clean_labels(units: Units) -> Units:
    """Refuses rows of totals and near-equal names. Subtotals over segments are set aside."""
    cells = units.cells
    total_arm = cells["arm"].str.fullmatch(TOTAL) & (cells["arm"].str.casefold() != "all")
    units.refuse(total_arm | cells["day"].str.fullmatch(TOTAL), ADDS_UP)
    for name in ("arm", *SEGMENT):
        stems = cells[name].str.replace(r"(?i) (sub)?total$", "", regex=True)
        units.refuse((stems != cells[name]) & stems.isin(cells[name]), ADDS_UP)
        names = cells[["experiment", name]].drop_duplicates()
        names[name] = names[name].str.normalize("NFKC").str.casefold().str.rstrip(".")
        units.refuse(
            names.duplicated().reindex(cells.index, fill_value=False),
            f"this {name} is nearly another's name. Spell each one way, with the same capitals.",
        )
    for name in SEGMENT:
        cells = units.cells
        subtotal = cells[name].str.fullmatch(TOTAL)
        has_parts = (~subtotal & (cells[name] != "")).groupby(cells["experiment"]).transform("any")
        if name == "marketplace" and not (units.summarised or set(IDS) & set(units.rows)):
            message = "marketplace is empty. Name it, or remove a row of totals."
            units.refuse(has_parts & (cells[name] == ""), message)
        if subtotal.any():
            units = replace(units, cells=cells.assign(**{name: cells[name].mask(subtotal, "")}))
            units = units.only(units.by_row(~(subtotal & has_parts) | units.summarised))
    return units


def check_totals(units: Units) -> None:
    rows, export = units.rows, units.export
    export.refuse_empty(rows, units.totals)
    if "purchases" in units.totals:
        export.refuse(rows["purchases"] < 0, "purchases is negative. Correct it.")
    if (ctr := units.metrics.get("ctr")) and ctr.bottom in ("impressions", "ads_shown"):
        # One user may click an ad twice. A whole arm or day does not.
        over = rows["clicks"] > rows[ctr.bottom]
        excess = pd.Series(units.by_cell(rows["clicks"]) - units.by_cell(rows[ctr.bottom]))
        whole = excess.groupby(group_codes(units.cells, ["experiment", "arm"])).transform("sum")
        export.refuse(
            over & (units.by_row(whole > 0) | (rows[ctr.bottom] >= LARGE_ROW)),
            f"clicks is above {ctr.bottom}. Correct it, and see that the columns are not swapped.",
        )


def check_unnamed_totals(units: Units) -> None:
    """A label such as Worldwide or Summe shows itself by being the sum of all the others."""
    if len(units.totals) < 2:
        return
    cells, sums = units.cells, units.sums(units.totals)
    tests = group_codes(cells, TEST)
    half = sums.groupby(tests).transform("sum") / 2
    for name in ("arm", "day", *SEGMENT):
        own = sums.groupby([tests, cells[name]]).transform("sum")
        adds_up = np.isclose(own, half, rtol=1e-6, atol=0).all(axis=1)
        if adds_up.any():
            is_word = cells[name].str.fullmatch(r"\D{4,}|WW") & (cells[name] != cells["control"])
            several = cells[name].groupby(tests).transform("nunique") > 2
            units.refuse(is_word & several & adds_up, ADDS_UP)


def without_repeats(units: Units) -> Units:
    """A join that matches twice, or an export that is pasted twice, repeats whole rows."""
    rows, export = units.rows, units.export
    ids = [name for name in IDS if name in rows and not units.summarised]
    key = units.groups(LABELS, with_unit=ids[:1] == ["unit_id"])
    bucket = ["hash_bucket"] * ("hash_bucket" in rows and not units.summarised)
    for name in set(ids or bucket) - {"unit_id"}:
        key = paired_codes(key, id_codes(rows[name]))
    sizes = np.bincount(key)
    if sizes.max() == 1:
        return units
    if units.summarised:
        export.refuse(
            ~is_first(key) & units.by_row(units.cells["versus"] == ""),
            "this arm's metric is given twice. Keep one, or add --cumulative.",
        )
    stated = [name for name in units.totals if name != "queries" or name in export.rows]
    values = id_codes(rows[stated])
    repeat = pd.Series(~is_first(paired_codes(key, values)), rows.index)
    only_copies = (np.bincount(key, repeat) == sizes - 1) & (sizes > 1)
    if not ids:
        # Among many small rows, equal ones are different users.
        large = rows[units.traffic] >= LARGE_ROW
        sure = only_copies[key] & (large | (sizes[key] == 2)) | large & (len(units.totals) > 2)
        export.refuse(repeat & sure, "this row repeats an earlier one. Remove it.")
        return units
    # In a log of events, most users with an outcome and several rows have rows that differ.
    outcomes = [name for name in units.totals if name in OUTCOMES] or units.totals
    active = (rows[outcomes] != 0).any(axis=1).to_numpy()
    informative = (np.bincount(key, active) > 0) & (sizes > 1)
    if not informative.any() or only_copies[informative].mean() < 0.9:
        return units
    frequencies = np.bincount(values[active]) / active.sum()
    export.refuse(
        repeat & active & (frequencies @ frequencies > 0.25),
        f"this row repeats an earlier one of its {ids[0]}, as a second event or a faulty join "
        f"would. Export one row for each {ids[0]}, with events added up and copies removed.",
    )
    export.notes.append(
        f"{repeat.sum():,} rows that repeat an earlier row of their {ids[0]} are left out, from "
        f"{export.place(repeat.idxmax())}. If they are further events, add them up in the export."
    )
    return units.only(~repeat)

"""Each form of export as the table of units: totals, means with variances, or ready lifts."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pandas as pd

from darwo.errors import InputError
from darwo.experiments.arms import CONTROL_NAMES, NO_ARM, listed
from darwo.experiments.codes import group_codes, id_codes, is_first, paired_codes
from darwo.experiments.columns import METRIC_ALIASES, MOMENTS, metric_named
from darwo.experiments.design import Design
from darwo.experiments.export import Export
from darwo.experiments.intervals import NORMAL_REACH
from darwo.experiments.metrics import REQUIRED_METRICS, Ratio, first_of, ratios
from darwo.experiments.units import LABELS, SAMPLE_SIZES, Basis, Units, with_columns

PREFIXES = ("", *(f"{metric}_" for metric in METRIC_ALIASES))
CELL_FACTS = ("control", "is_control", "arm_share", "currency")


def units_of(export: Export, design: Design) -> Units:
    """A platform's own standard errors go before its totals, since it has seen the users."""
    rows = _chosen(export.rows, design.experiment)
    if "time_since_start" in rows:
        rows = with_columns(rows, day=rows["time_since_start"])
    if _has(rows, PREFIXES, ("se", "low"), "lift", ""):
        return _table(export, _lifts(export, rows, design), {}, "given")
    if _has(rows, (*PREFIXES, "treatment_"), ("variance", "sd", "se"), "mean"):
        return _table(export, _moments(export, rows), {"": Ratio("total", "count")}, "moments")
    return _totals(export, rows)


def _chosen(rows: pd.DataFrame, experiment: str | None) -> pd.DataFrame:
    if experiment is None:
        return rows
    known = list(rows["experiment"].unique()) if "experiment" in rows else []
    if experiment not in known:
        others = f"only {listed(known)}" if known else "nor any other"
        raise InputError(f"The results have no experiment {experiment!r}, {others}.")
    return rows[rows["experiment"] == experiment]


def _has(rows: pd.DataFrame, prefixes: Sequence[str], errors: Sequence[str], *values: str) -> bool:
    return any(
        prefix + error in rows and (prefix + value).rstrip("_") in rows
        for prefix in prefixes
        for error in errors
        for value in values
    )


def _table(export: Export, rows: pd.DataFrame, metrics: dict[str, Ratio], basis: Basis) -> Units:
    if "arm" not in rows:
        raise InputError(f"{NO_ARM}.")
    if rows.empty:
        raise InputError("The results have no figures. Fill in each arm's.")
    labels = [name for name in (*LABELS, *CELL_FACTS) if name in rows]
    cell = group_codes(rows, labels)
    cells = rows[labels][is_first(cell)].reset_index(drop=True)
    text = [*LABELS, "currency"]
    cells = cells.reindex(columns=list(dict.fromkeys([*labels, *text, "arm_share"])))
    cells[text] = cells[text].astype("string").fillna("").astype(object)
    unit = first_of(rows.columns, "unit_id", "hash_bucket", "impression_id")
    if basis == "days":
        codes = group_codes(cells, ["day"])[cell]
    elif unit and basis in ("users", "rows"):
        # Each arm has a bucket 1 of its own, but a user is the same in any.
        within = ["experiment", "arm"] if unit == "hash_bucket" else ["experiment"]
        codes = paired_codes(id_codes(rows[unit]), group_codes(cells, within)[cell])
    else:
        codes = np.arange(len(rows), dtype=np.int32)
    rows = pd.DataFrame({name: rows[name] for name in rows if name not in labels}, copy=False)
    return Units(export, cells, with_columns(rows, cell=cell, unit=codes), metrics, basis)


def _totals(export: Export, rows: pd.DataFrame) -> Units:
    if "queries" not in rows and "impression_id" in rows and "arm" in rows:
        arms = group_codes(rows, [name for name in ("experiment", "arm") if name in rows])
        impressions = paired_codes(id_codes(rows["impression_id"]), arms)
        rows = with_columns(rows, queries=1.0 * is_first(impressions))
    if "unit_id" in rows and "queries" not in rows:
        rows = with_columns(rows, users=1.0)
    elif "users" not in rows and "count" in rows:
        rows = with_columns(rows, users=rows["count"])
    rows = _with_quality_sum(export, rows)
    metrics = ratios(rows.columns)
    if not metrics and "arm" in rows:
        raise InputError(
            "The results have no metric that darwo knows. Give queries or users with any of "
            "ads_shown, clicks, revenue, quality and purchases; or mean, variance and count; or "
            "lifts with standard errors, such as ctr and ctr_se. "
            'Map other headings in darwo.toml, as in columns.clicks = "taps".'
        )
    if export.served is None:
        formulas = "; ".join(f"{name} = {' / '.join(ratio)}" for name, ratio in metrics.items())
        export.notes.append(f"Metrics: {formulas}.")
    basis: Basis = "users" if "unit_id" in rows else "days" if "day" in rows else "rows"
    return _table(export, rows, metrics, basis)


def _with_quality_sum(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """A row's mean quality counts as often as the row has ads."""
    name = first_of(rows.columns, "quality_sum", "quality_mean", "quality")
    ratio = ratios([*rows.columns, "quality_sum"]).get("quality")
    if name in ("", "quality_sum") or ratio is None:
        return rows
    export.refuse(
        (rows[name] > 1) & (name == "quality"),
        "quality is above 1, so it could be a mean or a sum. "
        "Head the column quality_mean or quality_sum.",
    )
    ads = rows[ratio.bottom]
    export.refuse(rows[name].isna() & (ads > 0), f"{name} is empty or NaN. Fill it in.")
    return with_columns(rows, quality_sum=rows[name].fillna(0) * ads)


def _moments(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """A row stands for `count` units, with their `total` and their sum of squared deviations."""
    if "treatment_mean" in rows:
        counts = rows.reindex(columns=["treatment_count", "control_count"])
        rows = rows[~(counts == 0).any(axis=1)].drop(columns=list(MOMENTS), errors="ignore")
        arms = rows["arm"].astype(str) if "arm" in rows else "treatment"
        rows = pd.concat(
            rows.rename(columns={f"{side}_{name}": name for name in MOMENTS}).assign(
                arm=arm, versus=arms, control=CONTROL_NAMES[0]
            )
            for side, arm in (("control", CONTROL_NAMES[0]), ("treatment", arms))
        )
    rows = _by_metric(rows, MOMENTS)
    count = rows["count"]
    if len(rows) and count.isna().all():
        raise InputError("Means and variances need the size of each sample. Add a column count.")
    export.refuse(count.isna(), "count is empty or NaN. Fill it in.")
    export.refuse(rows["mean"].isna() & (count > 0), "mean is empty or NaN. Fill it in.")
    variance = rows["variance"].fillna(rows["sd"] ** 2).fillna(rows["se"] ** 2 * count)
    squares = ((count - 1) * variance).where(count > 1, 0)
    return rows.assign(total=count * rows["mean"], squares=squares)[count > 0]


def _lifts(export: Export, rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Ready lifts in percent, with standard errors or 95% intervals."""
    if "arm" not in rows:
        rows = rows.assign(arm="treatment" if "lift" in rows else rows.index.map(export.place))
    bare = {
        metric: f"{metric}_lift"
        for metric in METRIC_ALIASES
        if {f"{metric}_se", f"{metric}_low"} & set(rows) and f"{metric}_lift" not in rows
    }
    rows = _by_metric(rows.rename(columns=bare), ("lift", "se", "low", "high"))
    arms, control = rows["arm"].astype(str), design.control or CONTROL_NAMES[0]
    is_control = arms.str.casefold().isin([control.casefold(), CONTROL_NAMES[0]])
    is_control |= rows.get("is_control", 0) == 1
    export.refuse(
        is_control & (rows["lift"].fillna(0) != 0),
        "the control has a lift other than 0. Give lifts in percent over the control, not levels.",
    )
    # A platform's interval may be lopsided, so one that is given in place of an error is kept.
    kept = rows["se"].isna() & rows["low"].notna() & rows["high"].notna()
    low, high = rows["low"].where(kept), rows["high"].where(kept)
    se = rows["se"].fillna((high - low) / 2 / NORMAL_REACH)
    control = next(iter(arms[is_control]), control)
    rows = rows.assign(se=se, low=low, high=high, arm=arms.mask(is_control, control))
    unmeasured = rows["lift"].isna() & se.isna() & ~rows["metric"].isin(REQUIRED_METRICS)
    for metric, own in rows[~is_control & ~unmeasured].groupby("metric", sort=False):
        lift = f"the lift in {metric}"
        export.refuse(own["lift"].isna(), f"{lift} is empty or NaN. Fill it in.")
        export.refuse(own["lift"] < -100, f"{lift} is below -100%. Give it in percent.")
        if own["se"].notna().any():
            export.refuse(~(own["se"] > 0), f"{lift} has no standard error above 0. Give one.")
        export.refuse(
            (own["lift"] < own["low"]) | (own["lift"] > own["high"]),
            f"{lift} lies outside its interval. Give both in percent of the control.",
        )
    return rows.assign(control=control)[is_control | ~unmeasured]


def _by_metric(rows: pd.DataFrame, statistics: Collection[str]) -> pd.DataFrame:
    """A row for each metric that has the first statistic, from rows or sets such as `ctr_se`."""
    first = next(iter(statistics))
    rows = rows.assign(count=rows.get(first_of(rows.columns, *SAMPLE_SIZES), np.nan))
    named = rows["metric"].astype(str).map(cache(metric_named)) if "metric" in rows else "value"
    parts = [rows.assign(metric=named)] if first in rows else []
    for metric in METRIC_ALIASES:
        own = {name: rows[f"{metric}_{name}"] for name in statistics if f"{metric}_{name}" in rows}
        if first in own:
            parts.append(rows.assign(metric=metric, **own))
    stacked = pd.concat(parts)
    return stacked.assign(**{name: np.nan for name in statistics if name not in stacked})

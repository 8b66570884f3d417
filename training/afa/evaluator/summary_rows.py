"""The two summarised forms of results: means with variances, and lifts with standard errors.

Either has a row for each metric, or a set of columns for each, such as `ctr` and `ctr_se`.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from darwo.errors import InputError
from darwo.training.afa.evaluator.arms import CONTROL_NAMES, with_controls
from darwo.training.afa.evaluator.columns import METRIC_ALIASES, MOMENTS, metric_named
from darwo.training.afa.evaluator.export import Export
from darwo.training.afa.evaluator.lifts import CONFIDENCE, GROUP, with_control
from darwo.training.afa.evaluator.measured import Design, Measured
from darwo.training.afa.evaluator.moments import SERIES, lifts_from_moments
from darwo.training.afa.evaluator.periods import latest_if_cumulative

OWNERS = ("", *(f"{metric}_" for metric in METRIC_ALIASES))


def has_lifts(columns: Collection[str]) -> bool:
    return any(
        f"{owner}{error}" in columns and (f"{owner}lift" in columns or owner[:-1] in columns)
        for owner in OWNERS
        for error in ("se", "low")
    )


def has_moments(columns: Collection[str]) -> bool:
    return any(
        f"{owner}mean" in columns and f"{owner}{spread}" in columns
        for owner in (*OWNERS, "treatment_")
        for spread in ("variance", "sd")
    )


def measure_lifts(export: Export, rows: pd.DataFrame, design: Design) -> Measured:
    if "arm" not in rows:
        rows = rows.assign(arm="treatment" if "lift" in rows else rows.index.map(export.place))
    errors = [name for name in METRIC_ALIASES if {f"{name}_se", f"{name}_low"} & set(rows)]
    bare = {name: f"{name}_lift" for name in errors if f"{name}_lift" not in rows}
    counts = _counts(rows.assign(count=_sizes(rows)))
    rows = _by_metric(rows.rename(columns=bare), ("lift", "se", "low", "high"))
    control = design.control or CONTROL_NAMES[0]
    is_control = rows["arm"].str.casefold().isin([control.casefold(), CONTROL_NAMES[0]])
    is_control |= rows.get("is_control", 0) == 1
    export.refuse(
        is_control & (rows["lift"].fillna(0) != 0),
        "the control has a lift other than 0. Give lifts in percent over the control, not levels.",
    )
    rows = rows[~is_control].assign(control=control)
    rows = latest_if_cumulative(export, rows, SERIES, None, design.cumulative)
    se = rows["se"].fillna((rows["high"] - rows["low"]) / 2 / stats.norm.ppf((1 + CONFIDENCE) / 2))
    for metric, named in rows.groupby("metric", sort=False):
        faults = {
            "is empty or NaN. Fill it in.": named["lift"].isna(),
            "has no standard error above 0. Give one, in percent.": ~(
                se[rows["metric"] == metric] > 0
            ),
            "is given twice for this arm. Keep one, or add --cumulative.": named.duplicated(SERIES),
        }
        for fault, faulty in faults.items():
            export.refuse(faulty, f"the lift in {metric} {fault}")
    return Measured(rows.assign(se=se, dof=np.inf, basis="given"), counts)


def measure_moments(export: Export, rows: pd.DataFrame, design: Design) -> Measured:
    if "treatment_mean" in rows:
        pairs = _side_by_side(export, rows)
    else:
        rows = with_controls(export, rows, design)
        rows = _checked(export, _by_metric(rows.assign(count=_sizes(rows)), MOMENTS))
        keys = [*GROUP, "metric", *({"day", "time_since_start"} & set(rows))]
        export.refuse(
            rows.duplicated([*keys, "arm"]), "this arm's metric is given twice. Keep one."
        )
        pairs = with_control(rows.assign(index=rows.index), keys).set_index("index")
    pairs = pairs[(pairs["count"] > 0) & (pairs["count_control"] > 0)]
    pairs = latest_if_cumulative(export, pairs, SERIES, "count", design.cumulative)
    lifts = lifts_from_moments(pairs)
    overall = lifts[lifts["marketplace"] == ""]
    controls = overall.assign(arm=overall["control"], count=overall["count_control"])
    counts = _counts(pd.concat([controls, overall]))
    return Measured(lifts, counts)


def _side_by_side(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that hold the control's figures beside the arm's, as `mean_c` and `mean_t`."""
    arm, control = (
        _checked(
            export,
            rows.reindex(columns=[f"{side}_{name}" for name in MOMENTS]).set_axis(MOMENTS, axis=1),
        )
        for side in ("treatment", "control")
    )
    labels = rows.drop(columns=list(MOMENTS), errors="ignore")
    labels = labels.assign(arm=rows.get("arm", "treatment"), control=CONTROL_NAMES[0])
    return _with_metric(labels).join(arm).join(control.add_suffix("_control"))


def _checked(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """A variance may be missing, which costs the interval. A count or a mean may not."""
    if rows["count"].isna().all():
        raise InputError("Means and variances need the size of each sample. Add a column count.")
    export.refuse(rows["count"].isna(), "count is empty or NaN. Fill it in.")
    export.refuse(rows["mean"].isna() & (rows["count"] > 0), "mean is empty or NaN. Fill it in.")
    return rows.assign(variance=rows["variance"].fillna(rows["sd"] ** 2))


def _by_metric(rows: pd.DataFrame, statistics: Sequence[str]) -> pd.DataFrame:
    """A row for each metric, with a column for each statistic."""
    key = "lift" if "lift" in statistics else "mean"
    parts = [_with_metric(rows)] if key in rows else []
    for metric in METRIC_ALIASES:
        if f"{metric}_{key}" in rows:
            own = {
                name: rows[f"{metric}_{name}"] for name in statistics if f"{metric}_{name}" in rows
            }
            parts.append(rows.assign(metric=metric, **own))
    stacked = pd.concat(parts)
    return stacked.assign(**{name: np.nan for name in statistics if name not in stacked})


def _with_metric(rows: pd.DataFrame) -> pd.DataFrame:
    if "metric" not in rows:
        return rows.assign(metric="mean")
    return rows.assign(
        metric=rows["metric"].map({name: metric_named(name) for name in rows["metric"].unique()})
    )


def _sizes(rows: pd.DataFrame) -> pd.Series | float:
    return next((rows[name] for name in ("count", "users", "queries") if name in rows), np.nan)


def _counts(rows: pd.DataFrame) -> pd.Series | None:
    """An arm's smallest sample is the nearest to its users: ads and queries outnumber them."""
    overall = rows[rows["marketplace"] == ""].dropna(subset="count")
    counts = overall.groupby(["experiment", "arm"], sort=False)["count"].min()
    return counts.rename("samples") if len(counts) else None

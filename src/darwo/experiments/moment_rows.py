"""The second form of results: each arm's mean, variance and count."""

from collections.abc import Collection

import pandas as pd

from darwo.errors import InputError
from darwo.experiments.arms import CONTROL_NAMES, with_controls
from darwo.experiments.columns import MOMENTS
from darwo.experiments.export import Export
from darwo.experiments.lifts import GROUP, SERIES, with_control
from darwo.experiments.measured import Design, Measured
from darwo.experiments.moments import lifts_from_moments
from darwo.experiments.periods import latest_if_cumulative
from darwo.experiments.summaries import (
    PREFIXES,
    arm_counts,
    by_metric,
    with_count,
    with_metric,
)


def has_moments(columns: Collection[str]) -> bool:
    return any(
        f"{prefix}mean" in columns and f"{prefix}{spread}" in columns
        for prefix in (*PREFIXES, "treatment_")
        for spread in ("variance", "sd", "se")
    )


def measure_moments(export: Export, rows: pd.DataFrame, design: Design) -> Measured:
    side_by_side = "treatment_mean" in rows
    pairs = _side_by_side(export, rows) if side_by_side else _paired(export, rows, design)
    pairs = pairs[(pairs["count"] > 0) & (pairs["count_control"] > 0)]
    pairs = latest_if_cumulative(export, pairs, SERIES, "count", design.cumulative)
    if pairs.duplicated(SERIES).any():
        export.notes.append("An arm's rows are pooled as if each were about different users.")
    lifts = lifts_from_moments(pairs)
    controls = lifts.assign(arm=lifts["control"], count=lifts["count_control"])
    return Measured(lifts, arm_counts(pd.concat([controls, lifts]), rows.columns))


def _paired(export: Export, rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    rows = with_count(with_controls(export, rows, design))
    rows = _checked(export, by_metric(rows, MOMENTS))
    keys = [*GROUP, "metric", *({"day", "time_since_start"} & set(rows))]
    export.refuse(rows.duplicated([*keys, "arm"]), "this arm's metric is given twice. Keep one.")
    return with_control(rows.assign(index=rows.index), keys).set_index("index")


def _side_by_side(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that hold the control's figures beside the arm's, as `mean_c` and `mean_t`."""
    pairs = rows.drop(columns=list(MOMENTS), errors="ignore")
    pairs = with_metric(pairs.assign(arm=rows.get("arm", "treatment"), control=CONTROL_NAMES[0]))
    for side, suffix in (("treatment", ""), ("control", "_control")):
        moments = rows.reindex(columns=[f"{side}_{name}" for name in MOMENTS])
        pairs = pairs.join(_checked(export, moments.set_axis(MOMENTS, axis=1)).add_suffix(suffix))
    return pairs


def _checked(export: Export, rows: pd.DataFrame) -> pd.DataFrame:
    """A variance may be missing, which costs the interval. A count or a mean may not."""
    if rows["count"].isna().all():
        raise InputError("Means and variances need the size of each sample. Add a column count.")
    export.refuse(rows["count"].isna(), "count is empty or NaN. Fill it in.")
    export.refuse(rows["mean"].isna() & (rows["count"] > 0), "mean is empty or NaN. Fill it in.")
    variance = rows["variance"].fillna(rows["sd"] ** 2).fillna(rows["se"] ** 2 * rows["count"])
    return rows.assign(variance=variance)

"""The third form of results: ready lifts in percent, with standard errors or 95% intervals."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from darwo.experiments.arms import CONTROL_NAMES
from darwo.experiments.columns import METRIC_ALIASES
from darwo.experiments.export import Export
from darwo.experiments.lifts import GROUP, NORMAL_REACH, SERIES, reach_of
from darwo.experiments.measured import Design, Measured
from darwo.experiments.metrics import REQUIRED_METRICS
from darwo.experiments.periods import latest_if_cumulative
from darwo.experiments.summaries import PREFIXES, arm_counts, by_metric, with_count


def has_lifts(columns: Collection[str]) -> bool:
    return any(
        f"{prefix}{error}" in columns and (f"{prefix}lift" in columns or prefix[:-1] in columns)
        for prefix in PREFIXES
        for error in ("se", "low")
    )


def measure_lifts(export: Export, rows: pd.DataFrame, design: Design) -> Measured:
    if "arm" not in rows:
        rows = rows.assign(arm="treatment" if "lift" in rows else rows.index.map(export.place))
    bare = {
        metric: f"{metric}_lift"
        for metric in METRIC_ALIASES
        if {f"{metric}_se", f"{metric}_low"} & set(rows) and f"{metric}_lift" not in rows
    }
    rows = by_metric(with_count(rows).rename(columns=bare), ("lift", "se", "low", "high"))
    rows = latest_if_cumulative(export, rows, [*GROUP, "arm", "metric"], None, design.cumulative)
    counts = arm_counts(rows, export.rows.columns)
    control = design.control or CONTROL_NAMES[0]
    is_control = rows["arm"].str.casefold().isin([control.casefold(), CONTROL_NAMES[0]])
    is_control |= rows.get("is_control", 0) == 1
    export.refuse(
        is_control & (rows["lift"].fillna(0) != 0),
        "the control has a lift other than 0. Give lifts in percent over the control, not levels.",
    )
    # A platform's interval may be lopsided, so one that is given in place of an error is kept.
    kept = rows["se"].isna() & rows["low"].notna() & rows["high"].notna()
    rows = rows.assign(low=rows["low"].where(kept), high=rows["high"].where(kept))
    se = rows["se"].fillna(reach_of(rows) / NORMAL_REACH)
    unmeasured = rows["lift"].isna() & se.isna() & ~rows["metric"].isin(REQUIRED_METRICS)
    rows = rows.assign(se=se, control=control)[~is_control & ~unmeasured]
    for metric, named in rows.groupby("metric", sort=False):
        _check(export, metric, named)
    return Measured(rows.assign(dof=np.inf, basis="given"), counts)


def _check(export: Export, metric: str, rows: pd.DataFrame) -> None:
    lift = f"the lift in {metric}"
    export.refuse(rows["lift"].isna(), f"{lift} is empty or NaN. Fill it in.")
    export.refuse(rows.duplicated(SERIES), f"{lift} is given twice. Keep one, or add --cumulative.")
    if rows["se"].notna().any():
        export.refuse(~(rows["se"] > 0), f"{lift} has no standard error above 0. Give one.")
    export.refuse(
        (rows["lift"] < rows["low"]) | (rows["lift"] > rows["high"]),
        f"{lift} lies outside its interval. Give both in percent of the control.",
    )

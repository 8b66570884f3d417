"""What the two summarised forms share: a row for each metric, or columns for each (`ctr_se`)."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from darwo.experiments.columns import METRIC_ALIASES, metric_named
from darwo.experiments.lifts import ARM

PREFIXES = ("", *(f"{metric}_" for metric in METRIC_ALIASES))
PER_AD = ("ctr", "quality")


def by_metric(rows: pd.DataFrame, statistics: Sequence[str]) -> pd.DataFrame:
    """A row for each metric that has the first statistic, with a column for each statistic."""
    parts = [with_metric(rows)] if statistics[0] in rows else []
    for metric in METRIC_ALIASES:
        own = {name: rows[f"{metric}_{name}"] for name in statistics if f"{metric}_{name}" in rows}
        if statistics[0] in own:
            parts.append(rows.assign(metric=metric, **own))
    stacked = pd.concat(parts)
    return stacked.assign(**{name: np.nan for name in statistics if name not in stacked})


def with_metric(rows: pd.DataFrame) -> pd.DataFrame:
    if "metric" not in rows:
        return rows.assign(metric="value")
    ours = {label: metric_named(label) for label in rows["metric"].unique()}
    return rows.assign(metric=rows["metric"].map(ours))


def size_column(columns: Collection[str]) -> str:
    return next((name for name in ("count", "users", "queries") if name in columns), "count")


def with_count(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(count=rows.get(size_column(rows.columns), np.nan))


def arm_counts(rows: pd.DataFrame, columns: Collection[str]) -> pd.Series | None:
    """Each arm's size. A metric per ad may count ads, whose number the arm itself changes."""
    overall = rows[rows["marketplace"] == ""].dropna(subset="count")
    per_ad = overall["metric"].isin(PER_AD)
    counts = overall[per_ad == per_ad.all()].groupby(ARM, sort=False)["count"]
    counted = size_column(columns).replace("count", "samples")
    return counts.max().rename(counted) if len(overall) else None

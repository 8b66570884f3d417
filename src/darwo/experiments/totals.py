"""Lifts from totals per arm, day or user. Each metric is a ratio of two totals (Eq 11 to 13)."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from darwo.experiments.lifts import (
    GROUP,
    PAIR,
    independent_arms,
    relative,
    with_control,
)

RAMP = 1.25
"""When an arm's share of traffic varies by this factor between days, the days are reweighted."""
ROUNDING_ERROR = 1e-9


class Ratio(NamedTuple):
    top: str
    bottom: str


def traffic_column(columns: Collection[str]) -> str | None:
    """What revenue and purchases are divided by, so that arms of any size can be compared."""
    return next((name for name in ("queries", "users", "impressions") if name in columns), None)


def ratios(columns: Collection[str]) -> dict[str, Ratio]:
    """The metrics that these columns allow."""
    traffic = traffic_column(columns) or ""
    shown = "ads_shown" if "ads_shown" in columns else "impressions"
    seen = next((name for name in ("impressions", "ads_shown") if name in columns), traffic)
    wanted = {
        "scale": Ratio(shown, "queries"),
        "ctr": Ratio("clicks", seen),
        "quality": Ratio("quality_sum", shown if shown in columns else traffic),
        "revenue": Ratio("revenue", traffic),
        "purchases": Ratio("purchases", traffic),
        "total_revenue": Ratio("total_revenue", traffic),
    }
    return {name: ratio for name, ratio in wanted.items() if set(ratio) <= set(columns)}


def lifts_from_totals(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """Compare the arms. `by` is the column whose values vary by chance: unit_id, day or row."""
    metrics = ratios(rows.columns)
    totals = sorted({column for ratio in metrics.values() for column in ratio})
    units = _summed(rows, by, totals)
    if by == "day":
        days = _evenly_weighted(with_control(units, [*GROUP, "day"]), totals)
    lifts = []
    for metric, ratio in metrics.items():
        pairs = _paired(days, ratio) if by == "day" else _unpaired(units, ratio)
        pairs["basis"] = {"unit_id": "users", "day": "days", "row": "rows"}[by]
        lifts.append(relative(_or_counted(pairs, metric)).assign(metric=metric))
    return pd.concat(lifts)


def _summed(rows: pd.DataFrame, by: str, totals: list[str]) -> pd.DataFrame:
    """One row for each unit of each arm: overall, and in each marketplace."""
    parts = [rows.assign(marketplace=""), rows[rows["marketplace"] != ""]]
    units = pd.concat(part.groupby([*PAIR, by], sort=False)[totals].sum() for part in parts)
    if by == "unit_id" and "users" in totals:
        units["users"] = 1.0
    return units.reset_index()


def _unpaired(units: pd.DataFrame, ratio: Ratio) -> pd.DataFrame:
    arm = units.groupby(PAIR, sort=False).ngroup().to_numpy()
    count = np.bincount(arm)
    top, bottom = (pd.Series(np.bincount(arm, units[column])) for column in ratio)
    value = top / bottom.where(bottom > 0)
    residual = units[ratio.top] - value.to_numpy()[arm] * units[ratio.bottom]
    spread = np.bincount(arm, residual**2) * count / pd.Series(count - 1).where(count > 1)
    arms = units[PAIR].iloc[np.unique(arm, return_index=True)[1]].reset_index(drop=True)
    arms = arms.assign(value=value, bottom=bottom, count=count, noise=spread / bottom**2)
    pairs = with_control(arms, GROUP)
    pairs["variance"], pairs["dof"] = independent_arms(
        pairs["value"] / pairs["value_control"],
        (pairs["noise"], pairs["noise_control"]),
        (pairs["count"], pairs["count_control"]),
    )
    return pairs


def _paired(days: pd.DataFrame, ratio: Ratio) -> pd.DataFrame:
    """What a day does to both arms, such as a weekend, cancels out of the variance."""
    sides = days[PAIR].copy()
    residual = {}
    for side in ("", "_control"):
        columns = [ratio.top + side, ratio.bottom + side]
        top, bottom = days.groupby(PAIR)[columns].transform("sum").to_numpy().T
        sides["bottom" + side] = np.where(bottom > 0, bottom, np.nan)
        sides["value" + side] = value = top / sides["bottom" + side]
        residual[side] = (days[columns[0]] - value * days[columns[1]]) / sides["bottom" + side]
    difference = residual[""] - sides["value"] / sides["value_control"] * residual["_control"]
    grouped = sides.assign(difference=difference).groupby(PAIR, sort=False)
    pairs = grouped.first().assign(dof=grouped.size() - 1.0)
    return pairs.assign(variance=grouped["difference"].var() * grouped.size()).reset_index()


def _evenly_weighted(days: pd.DataFrame, totals: list[str]) -> pd.DataFrame:
    """Give both arms the same mix of days, or a ramp-up would pass good days off as lift."""
    traffic = traffic_column(totals)
    if traffic is None:
        return days
    arm, control = days[traffic], days[traffic + "_control"]
    share = days[PAIR].assign(share=(arm / control).where(arm * control > 0)).groupby(PAIR)["share"]
    ramped = share.transform("max") > RAMP * share.transform("min")
    weight = 2 * arm * control / (arm + control)
    days = days.copy()
    for side, size in (("", arm), ("_control", control)):
        factor = (weight / size).fillna(0).where(ramped, 1)
        columns = [total + side for total in totals]
        days[columns] = days[columns].mul(factor, axis=0)
    return days


def _or_counted(pairs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Where the rows show no spread, fall back on the noise that counting alone implies."""
    ratio = pairs["value"] / pairs["value_control"]
    arm, control = (
        _variance_of_one(pairs["value" + side], metric) / pairs["bottom" + side]
        for side in ("", "_control")
    )
    measured = pairs["variance"] > (ROUNDING_ERROR * pairs["value_control"]) ** 2
    # Users who all had the same, such as a full strip of ads, do show that there is no noise.
    constant = (pairs["basis"] == "users") & (pairs["variance"] == 0) & (ratio == 1)
    return pairs.assign(
        variance=pairs["variance"].where(measured | constant, arm + ratio**2 * control),
        dof=pairs["dof"].where(measured, np.inf),
        basis=pairs["basis"].where(measured | constant, "counts"),
    )


def _variance_of_one(mean: pd.Series, metric: str) -> pd.Series:
    """Poisson for the ads of a query, Bernoulli for a click or a purchase. Unknown for amounts."""
    if metric == "scale":
        variance = mean
    elif metric in ("ctr", "purchases"):
        variance = mean * (1 - mean)
    else:
        variance = mean * np.nan
    return variance.where(variance > 0)

"""Lifts from each arm's mean, variance and count."""

import pandas as pd

from darwo.experiments.lifts import SERIES, independent_arms, relative

SIDES = ("", "_control")


def lifts_from_moments(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each row has an arm beside its control. Several rows are batches of different users."""
    pairs = _with_overall(pairs)
    pooled = pd.concat([_pooled(pairs, side) for side in SIDES], axis=1).reset_index()
    variance, dof = independent_arms(
        pooled["value"] / pooled["value_control"],
        (pooled["noise"], pooled["noise_control"]),
        (pooled["count"], pooled["count_control"]),
    )
    return relative(pooled.assign(variance=variance.where(variance > 0), dof=dof, basis="moments"))


def _with_overall(pairs: pd.DataFrame) -> pd.DataFrame:
    """The marketplaces' rows once more as overall rows, unless the file has its own."""
    local = pairs["marketplace"] != ""
    series = [pairs[key] for key in SERIES if key != "marketplace"]
    lacking = local.groupby(series).transform("all")
    return pd.concat([pairs[lacking].assign(marketplace=""), pairs], ignore_index=True)


def _pooled(pairs: pd.DataFrame, side: str) -> pd.DataFrame:
    """The batches as one sample: its count, its mean, and the variance of that mean."""
    count, mean, variance = (pairs[name + side] for name in ("count", "mean", "variance"))
    batches = pairs[SERIES].assign(count=count, total=count * mean)
    sums = batches.groupby(SERIES).transform("sum")
    squares = (count - 1) * variance + count * (mean - sums["total"] / sums["count"]) ** 2
    sums = batches.assign(squares=squares, unknown=squares.isna()).groupby(SERIES, sort=False).sum()
    size = sums["count"]
    noise = (sums["squares"] / (size - 1) / size).where((sums["unknown"] == 0) & (size > 1))
    pooled = pd.DataFrame({"count": size, "value": sums["total"] / size, "noise": noise})
    return pooled.add_suffix(side)

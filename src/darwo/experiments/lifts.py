"""The paper's lift (Eq 14), its delta-method interval, and what can be decided from it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special  # scipy.stats would double the time that `darwo lift` takes to start.

from darwo.errors import InputError

GROUP = ["experiment", "marketplace"]
"""Arms are compared within these. An empty marketplace stands for all of them together."""
ARM = ["experiment", "arm"]
PAIR = [*GROUP, "arm", "control"]
SERIES = [*PAIR, "metric"]
CONFIDENCE, POWER = 0.95, 0.8
NORMAL_REACH = special.ndtri((1 + CONFIDENCE) / 2)
"""How many standard errors an interval reaches either way, given plenty of data."""


def with_control(rows: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Each treated row beside the control's row, whose columns end in `_control`."""
    is_control = rows["arm"] == rows["control"]
    controls = rows[is_control].drop(columns=["arm", "control"])
    return rows[~is_control].merge(controls, on=on, suffixes=("", "_control"))


def independent_arms(
    ratio: pd.Series, variances: tuple[pd.Series, pd.Series], counts: tuple[pd.Series, pd.Series]
) -> tuple[pd.Series, pd.Series]:
    """The variance of `arm - ratio * control`, and Welch's degrees of freedom for it."""
    arm, control = variances[0], variances[1] * ratio**2
    variance = arm + control
    return variance, variance**2 / (arm**2 / (counts[0] - 1) + control**2 / (counts[1] - 1))


def relative(pairs: pd.DataFrame) -> pd.DataFrame:
    """Lifts in percent, from `value`, `value_control` and the `variance` defined above."""
    base = pairs["value_control"].abs().where(lambda size: size > 0)
    return pairs.assign(
        lift=100 * (pairs["value"] - pairs["value_control"]) / base,
        se=100 * np.sqrt(pairs["variance"]) / base,
    )


def with_intervals(lifts: pd.DataFrame) -> pd.DataFrame:
    """Student's t, since a week of days gives only six degrees of freedom."""
    reach = lifts["se"] * special.stdtrit(lifts["dof"], (1 + CONFIDENCE) / 2)
    given = lifts.reindex(columns=["low", "high"])
    return lifts.assign(
        low=given["low"].fillna(lifts["lift"] - reach),
        high=given["high"].fillna(lifts["lift"] + reach),
        p_value=2 * special.stdtr(lifts["dof"], -(lifts["lift"] / lifts["se"]).abs()),
        basis=lifts["basis"].where(reach.notna(), "none"),
    )


def reach_of(lifts: pd.DataFrame) -> pd.Series:
    """Half the width of each interval."""
    return (lifts["high"] - lifts["low"]) / 2


def with_verdicts(
    lifts: pd.DataFrame, tolerances: Mapping[str, float], min_lift: float
) -> pd.DataFrame:
    """Say on which side of 0, or of a tolerated loss, each lift lies, or what it takes to know.

    `more_traffic` is the multiple of the traffic so far that must be added for an 80% chance of
    a verdict, if the true lift is as measured and at least `min_lift` from that line.
    """
    for metric, loss in tolerances.items():
        if loss < 0 or metric not in lifts["metric"].unique():
            known = ", ".join(lifts["metric"].unique())
            raise InputError(
                f"--tolerance has {metric}={loss:g}. Give a loss of 0 or more in one of: {known}."
            )
    line = -lifts["metric"].map(tolerances).fillna(0.0)
    tolerated = line < 0
    above, below = lifts["low"] > line, lifts["high"] < line
    verdict = np.select(
        [
            lifts["low"].isna(),
            above & tolerated,
            below & tolerated,
            above,
            below,
            ~tolerated & (lifts["low"] >= -min_lift) & (lifts["high"] <= min_lift),
        ],
        ["unknown", "within tolerance", "past tolerance", "higher", "lower", "negligible"],
        "undecided",
    )
    distance = np.maximum((lifts["lift"] - line).abs(), min_lift)
    detectable = reach_of(lifts) + special.ndtri(POWER) * lifts["se"]
    more = ((detectable / distance) ** 2 - 1).clip(lower=0)
    settled = (verdict != "undecided") & lifts["low"].notna()
    return lifts.assign(verdict=verdict, detectable=detectable, more_traffic=more.mask(settled, 0))

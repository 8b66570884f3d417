"""A lift's interval, and what can be decided from it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special  # scipy.stats would double the time that `darwo lift` takes to start.

from darwo.errors import InputError

CONFIDENCE, POWER = 0.95, 0.8
NORMAL_REACH = special.ndtri((1 + CONFIDENCE) / 2)
"""How many standard errors an interval reaches either way, given plenty of data."""
SEQUENTIAL_REACH = 3.0
"""Pocock's constant bound for 365 looks: repeated intervals, after Jennison and Turnbull (1989)."""
WIDEST = 20
"""On the log scale. It keeps an interval from two days of data finite."""


def with_intervals(lifts: pd.DataFrame, sequential: bool) -> pd.DataFrame:
    """Student's t on the log of `arm / control`, so that no interval passes -100%."""
    normal = SEQUENTIAL_REACH if sequential else NORMAL_REACH
    critical = special.stdtrit(lifts["dof"], special.ndtr(normal))
    lift, reach, level = lifts["lift"], critical * lifts["se"], _level(lifts)
    given = lifts.reindex(columns=["low", "high", "value", "value_control"])
    log_reach = (reach / level).clip(upper=WIDEST)
    stretch = normal / NORMAL_REACH - 1
    low = (given["low"] + stretch * (given["low"] - lift)).fillna(lift - reach)
    high = (given["high"] + stretch * (given["high"] - lift)).fillna(lift + reach)
    # Only an amount that can be negative, such as a profit, can fall by more than all of it.
    low = low.where((given["value"] < 0) | (given["value_control"] < 0), low.clip(lower=-100))
    return lifts.assign(
        low=(level * np.exp(-log_reach) - 100).fillna(low),
        high=(level * np.exp(log_reach) - 100).fillna(high),
        p_value=2 * special.stdtr(lifts["dof"], -(_distance(lifts, 0) / lifts["se"]).abs()),
        basis=lifts["basis"].where(reach.notna(), "none"),
        reach=reach,
    )


def with_verdicts(
    lifts: pd.DataFrame, tolerances: Mapping[str, float], min_lift: float
) -> pd.DataFrame:
    """Say on which side of 0, or of a tolerated loss, each lift lies, or what it takes to know.

    `more_traffic` is the multiple of the traffic so far that must be added for an 80% chance of
    a verdict, if the true lift is as measured and at least `min_lift` from that line.
    """
    for metric, loss in tolerances.items():
        if not 0 <= loss < 100 or metric not in lifts["metric"].unique():
            known = ", ".join(lifts["metric"].unique())
            raise InputError(
                f"--tolerance has {metric}={loss:g}. Give a loss from 0 to 99 in one of: {known}."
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
    distance = np.maximum(_distance(lifts, line).abs(), min_lift)
    detectable = lifts["reach"] + special.ndtri(POWER) * lifts["se"]
    more = ((detectable / distance) ** 2 - 1).clip(lower=0)
    settled = (verdict != "undecided") & lifts["low"].notna()
    return lifts.assign(verdict=verdict, detectable=detectable, more_traffic=more.mask(settled, 0))


def _level(lifts: pd.DataFrame) -> pd.Series:
    """The arm as a percentage of the control, where both are known and have a logarithm."""
    values = lifts.reindex(columns=["value", "value_control"])
    return (100 + lifts["lift"]).where((values > 0).all(axis=1))


def _distance(lifts: pd.DataFrame, line: pd.Series | float) -> pd.Series:
    """From the line to the lift, on the scale of its standard error."""
    level = _level(lifts)
    return (level * np.log(level / (100 + line))).fillna(lifts["lift"] - line)

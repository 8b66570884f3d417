"""Did each arm get its planned share? If not, the arms differ by more than their treatment."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import chdtrc

from darwo.errors import InputError
from darwo.experiments.design import Design
from darwo.experiments.estimator import WEEK
from darwo.experiments.metrics import PER_AD
from darwo.experiments.units import SEGMENT, Units

ALARM = 0.001
LOOKS = 10
"""A year of daily checks errs about as often as this many independent ones."""
HEAVY_USERS = 7
"""A few users make most queries, so counts of queries need this many times a lift's allowance."""
SLIGHT_GAP = 0.01
"""A treatment may itself move queries by this much."""
LEAST_EXPECTED, SURE_STEP = 5, 3.5


class SampleRatio(Struct, frozen=True):
    experiment: str | None
    counted: str
    counts: dict[str, float]
    planned: dict[str, float]
    p_value: float
    mismatch: bool
    marketplace: str | None = None
    day: str | None = None

    def describe(self) -> str:
        total = sum(self.counts.values())
        shares = ", ".join(
            f"{arm} has {count / total:.1%} (planned {self.planned[arm]:.1%})"
            for arm, count in self.counts.items()
        )
        places = (("in", self.experiment), ("in", self.marketplace), ("on", self.day))
        where = "".join(f" {word} {name}" for word, name in places if name)
        chance = f"p = {self.p_value:.1g}" if self.p_value > 1e-9 else "p < 1e-9"
        return f"Sample ratio mismatch{where} ({chance}): of the {self.counted}, {shares}."


def check_sample_ratios(units: Units, design: Design, allowance: float) -> list[SampleRatio]:
    """Pearson's chi-squared test of each experiment, then its worst marketplace and day that fail.

    The plan is `design.shares`, else what the rows state, else an even split.
    """
    if unknown := set(design.shares) - set(units.cells["arm"]):
        raise InputError(f"--share names {min(unknown)!r}, which is not an arm in the results.")
    alarm = ALARM / (LOOKS if design.sequential else 1)
    checks: list[SampleRatio] = []
    for place in ("", "day", "marketplace"):
        if not place or units.cells[place].nunique() > 1:
            cells = _planned_cells(units, [place] * (place in SEGMENT), design.shares, allowance)
            checks += _tested(units, cells, place, alarm) if len(cells) else ()
    if not checks:
        units.export.notes.append("The split was not checked: give each arm's users or queries.")
    return checks


def _planned_cells(
    units: Units, scope: list[str], shares: Mapping[str, float], allowance: float
) -> pd.DataFrame:
    """Traffic by marketplace, day and arm, with what was `expected` and its design `effect`."""
    cells = units.within(scope).dropna(subset="assigned")
    if not units.counted or cells.empty:
        return cells[:0]
    # A metric per ad may count ads, whose number the arm itself changes.
    per_ad = cells["metric"].isin(PER_AD)
    cells = cells[per_ad == per_ad.all()]
    stratum = ["experiment", "marketplace", "day"]
    facts = {"assigned": "sum", "arm_share": "last", "days": "max", "time": "min"}
    cells = cells.groupby([*stratum, "arm", "metric", "versus"], sort=False).agg(facts)
    cells = cells.groupby([*stratum, "arm"], sort=False).max().reset_index()

    # Days and marketplaces in which an arm did not run say nothing of the split. One with little
    # traffic may lack an arm by chance, so it counts.
    arms = cells[["experiment", "arm"]].drop_duplicates()
    stated = cells.groupby(["experiment", "arm"])["arm_share"].last().rename("usual")
    grid = cells.groupby(stratum, sort=False)[["days", "time"]].max().reset_index().merge(arms)
    cells = grid.merge(cells.drop(columns=["days", "time"]), how="left")
    cells = cells.join(stated, on=["experiment", "arm"])
    given = cells["arm"].map(shares) if shares else cells["arm_share"].fillna(cells["usual"])
    strata = cells.groupby(stratum, sort=False).ngroup()
    plan = _plan(given.astype(float), strata)
    traffic = cells["assigned"].groupby(strata).transform("sum")
    ran = cells["assigned"].notna() | (traffic * plan < 4 * LEAST_EXPECTED)
    plan = plan * ran / (plan * ran).groupby(strata).transform("sum")

    effect = 1 + HEAVY_USERS * (allowance**2 - 1) * np.maximum(cells["days"] / WEEK, 1)
    if units.counted in ("users", "samples", "daily users"):
        by_ad = units.counted == "samples" and (units.splits_users or per_ad.all())
        periods = cells.groupby("experiment")["day"].transform("nunique")
        periods *= units.cells["placement"].nunique() * units.rows_per_user
        effect = np.minimum(effect, np.inf if by_ad else 1 if units.basis == "users" else periods)
    cells = cells.fillna({"assigned": 0}).assign(expected=traffic * plan, effect=effect)
    cells["stated"] = cells.groupby(["experiment", "arm"])["arm_share"].transform("nunique") > 1
    return cells[ran & (ran.groupby(strata).transform("sum") > 1) & (traffic > 0)]


def _plan(given: pd.Series, strata: pd.Series) -> pd.Series:
    """Shares are fractions or percentages. Arms without one divide the rest equally."""
    total = given.groupby(strata).transform("sum")
    others = given.isna().groupby(strata).transform("sum")
    plan = given.fillna((np.where(total <= 1, 1, 100) - total) / others)
    if (plan <= 0).any():
        raise InputError("--share leaves an arm without traffic. Give each arm a positive share.")
    return plan / plan.groupby(strata).transform("sum")


def _tested(units: Units, cells: pd.DataFrame, place: str, alarm: float) -> Iterator[SampleRatio]:
    key = ["experiment", place] if place else ["experiment"]
    facts = {"assigned": "sum", "expected": "sum", "effect": "max", "time": "min", "stated": "any"}
    arms = cells.groupby([*key, "arm"], sort=False).agg(facts).reset_index()
    arms["excess"] = arms["assigned"] / arms["expected"] - 1
    arms["term"] = arms["expected"] * arms["excess"] ** 2
    grouped = arms.groupby(key, sort=False)
    statistic, dof = grouped["term"].transform("sum"), grouped["arm"].transform("size") - 1
    arms["p_value"] = chdtrc(dof, statistic / arms["effect"])
    gap = grouped["excess"].transform("max") - grouped["excess"].transform("min")
    slight = (gap < SLIGHT_GAP) & (units.counted != "users") & (arms["effect"] > 1)
    tests = arms.groupby("experiment")[key[-1]].transform("nunique")
    arms["mismatch"] = (arms["p_value"] < alarm / tests) & ~slight
    if place:
        failed = arms["mismatch"] & (grouped["expected"].transform("min") >= LEAST_EXPECTED)
        if place == "day":
            failed &= arms["stated"] | _erratic(arms)
        worst = statistic.where(failed).groupby(arms["experiment"]).transform("max")
        arms = arms[statistic == worst]
    elif ((chdtrc(dof, statistic) < alarm) & ~arms["mismatch"]).any():
        units.export.notes.append(
            f"The split of {units.counted} is uneven, though heavy users could explain it. "
            "Add each arm's count of users to be sure."
        )
    found: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in arms.to_dict("records"):
        found.setdefault(tuple(row[name] for name in key), []).append(row)
    for (experiment, *where), rows in found.items():
        counts = {row["arm"]: row["assigned"] for row in rows}
        total = sum(counts.values())
        planned = {row["arm"]: round(row["expected"] / total, 12) for row in rows}
        verdict = rows[0]["p_value"], bool(rows[0]["mismatch"])
        located = dict(zip(key[1:], where, strict=True))
        yield SampleRatio(experiment or None, units.counted, counts, planned, *verdict, **located)


def _erratic(arms: pd.DataFrame) -> pd.Series:
    """Whether an arm's share both rose and fell from day to day, as no ramp-up's does."""
    arms = arms.sort_values("time", kind="stable")
    days = arms.groupby(["experiment", "day"])["assigned"].transform("sum")
    series = [arms["experiment"], arms["arm"]]
    noise = arms["effect"] * (1 - arms["expected"] / days) / arms["expected"]
    noise *= np.maximum(1 + arms["excess"], 1)
    step = arms["excess"].groupby(series).diff() / np.sqrt(noise + noise.groupby(series).shift())
    steps = step.groupby(series)
    both = (steps.transform("max") > SURE_STEP) & (steps.transform("min") < -SURE_STEP)
    return both.groupby(arms["experiment"]).transform("any")

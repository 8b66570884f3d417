"""From an export in any form to lifts, intervals, verdicts and the check of the split."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from darwo.errors import InputError
from darwo.experiments.arms import labelled
from darwo.experiments.export import Export
from darwo.experiments.lift_rows import has_lifts, measure_lifts
from darwo.experiments.lifts import PAIR, with_intervals, with_verdicts
from darwo.experiments.measured import Design
from darwo.experiments.moment_rows import has_moments, measure_moments
from darwo.experiments.sample_ratio import SampleRatio, check_sample_ratios, unexplained
from darwo.experiments.total_rows import measure_totals

COLUMNS = [
    *PAIR,
    *("metric", "value", "value_control", "lift", "se", "low", "high", "p_value", "basis"),
    *("verdict", "detectable", "more_traffic"),
]
ASSUMPTIONS = {
    "days": "Intervals come from the differences between paired days. They are too narrow if the "
    "same users return on many days: rows per user, or per bucket of users, allow for that.",
    "rows": "An arm has several rows and no user id or day, so each row is taken as independent.",
    "counts": "Where an arm has no rows to measure noise from, each query's ads are taken as a "
    "Poisson count and each click or purchase as independent. Real users make true intervals "
    "wider: export a row per user, or per day.",
    "none": "Some lifts have no interval, as nothing shows their noise: a variance is missing, "
    "an amount has one row per arm, or an arm has no events.",
}
FRACTIONS = (
    "The lifts are so small that they may be fractions. They are read as percent: "
    "write 1.2 or 1.2%, not 0.012."
)
SMALL_LIFT, SMALL_ERROR = 0.5, 0.02


@dataclass(frozen=True)
class ABComparison:
    lifts: pd.DataFrame
    """With `COLUMNS`. Lifts are in percent, and what cannot be known is NaN."""
    sample_ratios: list[SampleRatio]
    notes: list[str]

    @property
    def mismatches(self) -> list[SampleRatio]:
        return [check for check in self.sample_ratios if check.mismatch]


def compare_arms(
    export: Export,
    design: Design,
    tolerances: Mapping[str, float] | None = None,
    min_lift: float = 0.0,
) -> ABComparison:
    """The platform's own standard errors are preferred, since it has seen the users."""
    rows = labelled(export, design.experiment)
    if has_lifts(rows.columns):
        measured = measure_lifts(export, rows, design)
    elif has_moments(rows.columns):
        measured = measure_moments(export, rows, design)
    else:
        measured = measure_totals(export, rows, design)
    if measured.lifts.empty:
        raise InputError("The results have no arm that ran beside the control. Add its rows.")
    lifts = with_verdicts(with_intervals(_ordered(measured.lifts)), tolerances or {}, min_lift)
    bases = set(lifts["basis"])
    notes = export.notes + [note for basis, note in ASSUMPTIONS.items() if basis in bases]
    if "arm" in rows and (unmatched := _unmatched(rows, lifts)):
        notes.append(f"Left out, with no control on the same day or marketplace: {unmatched}.")
    small = (lifts["lift"].abs() < SMALL_LIFT) & ~(lifts["se"] > SMALL_ERROR)
    if "given" in bases and small.all():
        notes.append(FRACTIONS)
    checks = []
    if measured.counts is not None:
        checks = check_sample_ratios(measured.counts, rows, design.shares)
    if not checks:
        notes.append("The split was not checked: give each arm's users or queries.")
    return ABComparison(lifts.reindex(columns=COLUMNS), checks, notes + unexplained(checks))


def _ordered(lifts: pd.DataFrame) -> pd.DataFrame:
    """Overall lifts come first. Otherwise, what came first in the results does."""
    keys = ["experiment", "local", "marketplace", "arm", "metric"]
    lifts = lifts.reset_index(drop=True)
    order = lifts.assign(local="")[keys].apply(lambda labels: pd.factorize(labels)[0])
    order["local"] = lifts["marketplace"] != ""
    return lifts.loc[order.sort_values(keys).index].reset_index(drop=True)


def _unmatched(rows: pd.DataFrame, lifts: pd.DataFrame) -> str:
    compared = {name.casefold() for name in {*lifts["arm"], *lifts["control"]}}
    return ", ".join(arm for arm in rows["arm"].unique() if arm.casefold() not in compared)

"""The one path from an export in any form to lifts, intervals, verdicts and the split's check."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from darwo.errors import InputError
from darwo.experiments import checks, periods
from darwo.experiments.arms import listed, with_controls
from darwo.experiments.currency import in_one_currency, without_mixed_money
from darwo.experiments.design import Design
from darwo.experiments.dominance import SERIES, with_dominant_users
from darwo.experiments.estimator import estimate
from darwo.experiments.export import Export
from darwo.experiments.forms import units_of
from darwo.experiments.intervals import with_intervals, with_verdicts
from darwo.experiments.sample_ratio import SampleRatio, check_sample_ratios
from darwo.experiments.units import SEGMENT, Units

COLUMNS = [
    *("experiment", *SEGMENT, "arm", "control", "metric", "value", "value_control"),
    *("lift", "se", "low", "high", "p_value", "basis", "allowance"),
    *("verdict", "detectable", "more_traffic"),
]
WIDENED = (
    "These rows cannot show how users differ, so intervals are widened {} times (--allowance). "
    "A row per user, or per hash bucket of users (column hash_bucket), would give sharper ones."
)
ASSUMPTIONS = {
    "days": "Intervals start from the differences between paired days.",
    "rows": "An arm has several rows and no user id or day, so intervals start from how they vary.",
    "counts": "Where an arm has no rows to measure noise from, intervals start from Poisson counts "
    "of ads, and independent clicks and purchases.",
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
    """With `COLUMNS` and each interval's `reach`. In percent, and NaN where unknown."""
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
    export = replace(export, notes=list(export.notes))
    allowance = design.allowance or export.settings.experiments.allowance
    units = _checked(units_of(export, design), design)

    def measure(units: Units) -> pd.DataFrame:
        return with_intervals(estimate(units, allowance), design.sequential)

    lifts = measure(units)
    if lifts.empty:
        raise InputError("The results have no arm that ran beside the control. Add its rows.")
    lifts = with_dominant_users(units, without_mixed_money(units, lifts), measure)
    lifts = with_verdicts(_ordered(lifts), tolerances or {}, min_lift)
    export.notes.extend(_notes(units, lifts))
    sample_ratios = check_sample_ratios(units, design, allowance)
    lifts = lifts.reindex(columns=[*COLUMNS, "reach"])
    return ABComparison(lifts, sample_ratios, list(dict.fromkeys(export.notes)))


def _checked(units: Units, design: Design) -> Units:
    units = with_controls(checks.with_clean_labels(units), design)
    checks.check_totals(units)
    units = checks.without_repeats(periods.with_times(units))
    checks.check_unnamed_totals(units)
    units = periods.without_running_totals(units, design.cumulative)
    return periods.with_assignments(in_one_currency(units))


def _ordered(lifts: pd.DataFrame) -> pd.DataFrame:
    """Overall lifts come first. Otherwise, what came first in the results does."""
    lifts = lifts.reset_index(drop=True)
    order = lifts[SERIES].apply(lambda labels: (pd.factorize(labels)[0] + 1) * (labels != ""))
    return lifts.loc[order.sort_values(SERIES).index].reset_index(drop=True)


def _notes(units: Units, lifts: pd.DataFrame) -> list[str]:
    bases = set(lifts["basis"])
    notes = [note for basis, note in ASSUMPTIONS.items() if basis in bases]
    factors = lifts["allowance"][lifts["low"].notna() & (lifts["allowance"] > 1)]
    if len(factors):
        span = dict.fromkeys(f"{factor:.1f}" for factor in (factors.min(), factors.max()))
        notes.append(WIDENED.format(" to ".join(span)))
    compared = {*lifts["arm"], *lifts["control"]}
    if unmatched := [arm for arm in units.cells["arm"].unique() if arm not in compared]:
        notes.append(
            f"Left out, with no control on their days or marketplaces: {listed(unmatched)}."
        )
    small = (lifts["lift"].abs() < SMALL_LIFT) & ~(lifts["se"] > SMALL_ERROR)
    if "given" in bases and small.all():
        notes.append(FRACTIONS)
    return notes

"""A round's results, from any form that the Evaluator reads, as entries for a study."""

from dataclasses import replace

import pandas as pd

from darwo.errors import InputError
from darwo.experiments.columns import threshold_column
from darwo.experiments.comparison import FRACTIONS, ABComparison, compare_arms
from darwo.experiments.design import Design
from darwo.experiments.export import Export
from darwo.experiments.intervals import NORMAL_REACH
from darwo.experiments.metrics import METRICS, REQUIRED_METRICS
from darwo.registry.study import CONTROL, Lifts, Plan, Thresholds
from darwo.training.afa.study import Entry, nearly_equal

LEAST_ERROR = 1e-6


def entries_of(export: Export, plan: Plan, design: Design) -> tuple[list[Entry], ABComparison]:
    export, thresholds = _with_thresholds(export, plan)
    rows = export.rows
    if design.control is None:
        like_control = (arm for arm, ran in thresholds.items() if nearly_equal(ran, plan.control))
        named = (arm for arm in rows["arm"].unique() if arm.casefold() == CONTROL)
        design = replace(design, control=next(named, None) or next(like_control, None))
    comparison = compare_arms(export, replace(design, first_as_control=False))
    first_rows = rows.index.to_series().groupby(rows["arm"], observed=True).min()
    overall = comparison.lifts.query("marketplace == '' and placement == ''")
    if overall.empty:
        raise InputError(
            "The lifts are all for single marketplaces. Add each arm's overall lifts, or its "
            "totals in every marketplace that the control has."
        )
    for control in overall["control"].unique():
        if not nearly_equal(thresholds.get(control, plan.control), plan.control):
            raise InputError(
                f"{export.place(first_rows[control])}: the control ran {thresholds[control]}, but "
                f"this study's is {plan.control}. Start another study for another control."
            )
    remedy = "Find the cause, or state the plan with --share."
    doubts = {c.experiment or "": f"{c.describe()} {remedy}" for c in comparison.mismatches}
    if FRACTIONS in comparison.notes:
        doubts = dict.fromkeys(overall["experiment"], FRACTIONS) | doubts
    entries = []
    for arm, lifts in overall.groupby("arm", sort=False):
        where = export.place(first_rows[arm])
        doubt = next(filter(None, map(doubts.get, lifts["experiment"])), None)
        entries.append(Entry(where, arm, thresholds.get(arm), _pooled(where, lifts), doubt))
    return entries, comparison


def _with_thresholds(export: Export, plan: Plan) -> tuple[Export, dict[str, Thresholds]]:
    """The thresholds of each arm that states them. They name the arms if nothing else does."""
    rows = export.rows
    columns = {threshold_column(name): name for name in plan.bounds}
    quality = threshold_column("quality")
    has_errors = {name.rpartition("_")[0] for name in rows if name.endswith(("_se", "_low"))}
    if quality in columns and quality not in rows and has_errors & {"ctr", "quality"} == {"ctr"}:
        rows = rows.rename(columns={"quality": quality})
    if "arm" in rows and not set(columns) & set(rows):
        return export, {}
    ran = rows.reindex(columns=list(columns)).rename(columns=columns)
    stated = ran.notna().any(axis=1)
    for name in plan.bounds:
        export.refuse(stated & ran[name].isna(), f"the threshold {name} is missing. Fill it in.")
    if "arm" not in rows:
        export.refuse(
            ~stated,
            "nothing says which arm this is. Add a column arm, with the names from `tune ask`.",
        )
        rows = rows.assign(arm=ran.astype(str).agg(", ".join, axis=1))
    distinct = ran.assign(**{"": rows["arm"]})[stated].drop_duplicates()
    export.refuse(
        distinct.duplicated(""), "this arm has other thresholds in an earlier row. Correct one."
    )
    return replace(export, rows=rows), distinct.set_index("").to_dict("index")


def _pooled(where: str, lifts: pd.DataFrame) -> Lifts:
    """An arm's lifts, weighted by their precision if it ran in several experiments.

    The tuner takes errors as normal, so each is sized to give the interval that Student's t gave.
    """
    se = lifts["reach"] / NORMAL_REACH
    pooled = {}
    for metric in METRICS:
        known = (lifts["metric"] == metric) & se.notna()
        if known.any():
            weight = se[known].clip(lower=LEAST_ERROR) ** -2
            pooled[metric] = _tidy((weight * lifts["lift"][known]).sum() / weight.sum())
            pooled[f"{metric}_se"] = _tidy(weight.sum() ** -0.5)
        elif metric in REQUIRED_METRICS:
            raise InputError(
                f"{where}: this arm has no lift in {metric} with an interval. Give queries, "
                "ads_shown and clicks, each above 0, or else scale, scale_se, ctr and ctr_se."
            )
    return pooled


def _tidy(number: float) -> float:
    return float(f"{number:.10g}")

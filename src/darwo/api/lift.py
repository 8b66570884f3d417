"""`darwo.lift`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
from rich.cells import cell_len
from rich.console import RenderableType

from darwo.api.projects import open_project
from darwo.errors import InputError
from darwo.experiments.columns import metric_named
from darwo.experiments.comparison import COLUMNS, compare_arms
from darwo.experiments.design import Design
from darwo.experiments.goal import GoalVerdict, judge_goals, predicted_lifts
from darwo.experiments.metrics import MEASURED
from darwo.experiments.reading import read_results
from darwo.experiments.sample_ratio import SampleRatio
from darwo.project import Folder
from darwo.results import WIDTH, Result, printable, table
from darwo.tables.sources import Source

_SHOWN_ROWS, _SHOWN_MISMATCHES = 60, 3
_LEAST_WIDTH = len("  total_revenue")
_OPTIONAL_LABELS = ("experiment", "marketplace", "placement")


@dataclass(frozen=True, repr=False, eq=False)
class LiftResult(Result):
    lifts: pd.DataFrame
    """A row for each experiment, segment, arm and metric. Lifts are in percent of the control.
    `marketplace` and `placement` are None in a row for all of them, and unknown figures are NaN."""
    sample_ratio: list[SampleRatio]
    """The check of each experiment's split, and of any marketplace or day in which it fails."""
    goals: list[GoalVerdict]
    """With the decision log, whether each arm keeps its goal."""
    notes: list[str]
    sequential: bool

    def describe(self) -> Iterator[RenderableType]:
        yield from (goal.describe() for goal in self.goals)
        mismatches = [check for check in self.sample_ratio if check.mismatch]
        yield from (check.describe() for check in mismatches[:_SHOWN_MISMATCHES])
        if mismatches:
            failed, checked = ({c.experiment for c in of} for of in (mismatches, self.sample_ratio))
            some = f"{len(failed):,} of {len(checked):,} experiments have a mismatch. "
            yield some * (len(checked) > 1) + (
                "Such lifts may be biased. If the plan was uneven, state it with --share."
            )
        if self.goals or mismatches:
            yield ""
        kind = " that hold when checked daily" if self.sequential else ""
        lifts = self.lifts.fillna(dict.fromkeys(_OPTIONAL_LABELS, ""))
        local = (lifts["marketplace"] + lifts["placement"]) != ""
        # Where every slot is always filled, scale is the same in each segment.
        lifts = lifts[~(local & (lifts["low"] == 0) & (lifts["high"] == 0))]
        local = local[lifts.index]
        # Where not all fit, overall lifts go first, and then the goal's measures by segment.
        order = (local * (2 - lifts["metric"].isin(MEASURED.values()))).sort_values(kind="stable")
        shown = lifts.loc[order.index[:_SHOWN_ROWS].sort_values()]
        for experiment, rows in shown.groupby("experiment", sort=False):
            control = rows["control"].iloc[0]
            where = "Lifts" if experiment in ("", control) else f"{experiment}: lifts"
            yield f"{where} over {control}, with 95% intervals{kind}:"
            for arm, own in rows.groupby("arm", sort=False):
                yield ""
                yield from _tables(arm, own)
            yield ""
        if len(lifts) > _SHOWN_ROWS:
            yield (
                f"{len(lifts) - _SHOWN_ROWS:,} more lifts are not shown. "
                "Use --out FILE, --json or --experiment ID."
            )
        if self.sample_ratio and not mismatches:
            yield "No sample ratio mismatch."
        yield from self.notes

    def to_dict(self) -> dict[str, Any]:
        return {
            "lifts": self.to_arrow().to_pylist(),
            "sample_ratio": msgspec.to_builtins(self.sample_ratio),
            "goals": msgspec.to_builtins(self.goals),
            "sequential": self.sequential,
            "notes": self.notes,
        }

    def to_frame(self) -> pd.DataFrame:
        return self.lifts.copy()

    def to_arrow(self) -> pa.Table:
        """The lifts, with null for NaN."""
        return pa.Table.from_pandas(self.lifts, preserve_index=False)


def lift(
    results: Source,
    *,
    control: str | None = None,
    share: Mapping[str, float] | None = None,
    tolerance: Mapping[str, float] | None = None,
    min_lift: float = 0.0,
    sequential: bool = False,
    allowance: float | None = None,
    decisions: Source | None = None,
    experiment: str | None = None,
    cumulative: bool | None = None,
    project: Folder = None,
) -> LiftResult:
    """Judge an A/B test: each arm's lifts over its control, with 95% intervals and verdicts.

    Args:
        results: A path or a DataFrame. It holds orders or other outcomes, to join with the
            decision log. Or it is a platform's export: totals by user, day or arm; means,
            variances and counts; or lifts with standard errors.
        control: The control arm, if its name does not say.
        share: The planned share of traffic of some arms, as `{"control": 0.5}`. The others divide
            the rest. Default: the column `arm_share`, else an even split.
        tolerance: The loss in percent to judge a metric against in place of 0, as `{"ctr": 1}`.
        min_lift: The smallest lift that matters, in percent.
        sequential: Give intervals that stay valid when the test is checked daily, for a year.
        allowance: How many times to widen intervals from rows that cannot show how users differ.
            Default: the setting `experiments.allowance`, which is 3.
        decisions: The decision log: a folder, a URL or a DataFrame. Default: the settings'.
        experiment: Take only this experiment.
        cumulative: Whether each day's row includes the days before it.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The lifts, the check of the split, and notes on what was assumed or left out. With the
        decision log, also darwo's prediction of each lift and whether the goal is kept.

    Raises:
        InputError: The results or an option are faulty. The message names the row and the remedy.
    """
    if not 0 <= min_lift < math.inf:
        raise InputError(f"min_lift is {min_lift}. Give a percentage of 0 or more.")
    opened = open_project(project)
    control, experiment = (None if name is None else str(name) for name in (control, experiment))
    shares = {str(arm): planned for arm, planned in (share or {}).items()}
    design = Design(control, experiment, shares, cumulative, allowance, sequential)
    tolerances = {metric_named(metric): loss for metric, loss in (tolerance or {}).items()}
    export = read_results(results, opened, decisions, experiment)
    comparison = compare_arms(export, design, tolerances, min_lift)
    lifts, goals = comparison.lifts[COLUMNS].assign(predicted=math.nan), []
    if export.served is not None:
        lifts["predicted"] = predicted_lifts(lifts, export.served)
        goals = judge_goals(lifts, export.served, comparison.mismatches, opened)
    lifts = lifts.replace({name: {"": None} for name in _OPTIONAL_LABELS})
    return LiftResult(lifts, comparison.sample_ratios, goals, comparison.notes, sequential)


def _tables(arm: str, rows: pd.DataFrame) -> Iterator[RenderableType]:
    """One for each segment, under its name, with the same widths so that the figures line up."""
    predicted = ["Predicted"] if rows["predicted"].notna().any() else []
    headings = [arm, "Lift", "Interval", *predicted, "Verdict"]
    segments = {
        " in ".join(filter(None, segment[::-1])): [
            [
                "  " * any(segment) + row.metric,
                _percent(row.lift),
                _interval(row.low, row.high),
                *(_percent(row.predicted) for _ in predicted),
                _verdict(row.verdict, row.more_traffic),
            ]
            for row in own.itertuples()
        ]
        for segment, own in rows.groupby(["marketplace", "placement"], sort=False)
    }
    columns = zip(headings, *chain(*segments.values()), strict=True)
    widths = [max(cell_len(printable(cell)) for cell in cells) for cells in columns]
    widths[0] = min(widths[0], max(WIDTH - sum(widths[1:]) - 2 * len(widths[1:]), _LEAST_WIDTH))
    for name, lines in {"": segments.get("", []), **segments}.items():
        drawn = table(headings, lines)
        drawn.show_header = not name
        for column, width in zip(drawn.columns, widths, strict=True):
            column.width = width
        yield from (name, drawn) if name else (drawn,)


def _number(lift: float) -> str:
    return f"{lift:+.2f}" if abs(lift) < 100 else f"{lift:+.0f}" if lift < 1e5 else f"{lift:+.0e}"


def _percent(lift: float) -> str:
    return "" if math.isnan(lift) else f"{_number(lift)}%"


def _interval(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"({_number(low)}, {_number(high)})"


def _verdict(verdict: str, more_traffic: float) -> str:
    if verdict != "undecided":
        return verdict.replace("unknown", "no interval")
    needed = 1 + more_traffic
    return f"needs {needed:.2g}x traffic" if needed <= 99 else "needs 100x+ traffic"

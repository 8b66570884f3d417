"""`darwo lift`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from darwo.cli import experiments
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import RenderableType

    from darwo.experiments.comparison import ABComparison

SHOWN_ROWS, SHOWN_MISMATCHES = 60, 3


def command(
    results: experiments.ResultsArgument,
    control: experiments.ControlOption = None,
    share: experiments.ShareOption = None,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=PCT", help="Judge a metric against this loss, as in ctr=1, not 0."
        ),
    ] = None,
    min_lift: Annotated[
        float, typer.Option(min=0, metavar="PCT", help="The smallest lift that matters to you.")
    ] = 0.0,
    decisions: experiments.DecisionsOption = None,
    experiment: experiments.ExperimentOption = None,
    cumulative: experiments.CumulativeOption = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the lifts to this table.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """A/B lifts with 95% intervals, overall and by marketplace.

    Reads totals per arm, day or user; means, variances and counts; or lifts with standard errors.

    Example: darwo lift results.csv --tolerance ctr=1
    """
    import pyarrow as pa

    from darwo.experiments.columns import metric_named
    from darwo.experiments.comparison import compare_arms
    from darwo.experiments.measured import Design
    from darwo.tables.write import write_table

    design = Design(control, experiment, experiments.shares(share), cumulative)
    tolerances = {
        metric_named(metric): experiments.number("--tolerance", loss.removesuffix("%"))
        for metric, loss in experiments.named("--tolerance", tolerance, "ctr").items()
    }
    export = experiments.read_results(results, open_project(project), decisions, experiment)
    comparison = compare_arms(export, design, tolerances, min_lift)
    lifts = comparison.lifts.replace({"experiment": {"": None}, "marketplace": {"": None}})
    table = pa.Table.from_pandas(lifts, preserve_index=False)
    if out:
        write_table(out, table)
    result = {
        "lifts": table.to_pylist(),
        "sample_ratio": comparison.sample_ratios,
        "notes": comparison.notes,
    }
    emit(as_json, result, *(() if as_json else _described(comparison)))


def _described(comparison: "ABComparison") -> Iterator["RenderableType"]:
    lifts, mismatches = comparison.lifts, comparison.mismatches
    for experiment, rows in lifts.head(SHOWN_ROWS).groupby("experiment", sort=False):
        where = f"{experiment}: lifts" if experiment else "Lifts"
        yield f"{where} over {rows['control'].iloc[0]}, with 95% intervals"
        yield _table(rows)
    if len(lifts) > SHOWN_ROWS:
        yield (
            f"{len(lifts) - SHOWN_ROWS:,} more lifts are not shown. "
            "Use --out FILE, --json or --experiment ID."
        )
    yield from (check.describe() for check in mismatches[:SHOWN_MISMATCHES])
    checked = len(comparison.sample_ratios)
    if mismatches:
        some = f"{len(mismatches):,} of {checked:,} experiments have a mismatch. " * (checked > 1)
        yield f"{some}Such lifts may be biased. If the plan was uneven, state it with --share."
    elif checked:
        yield "No sample ratio mismatch."
    yield from comparison.notes


def _table(rows: "pd.DataFrame") -> "RenderableType":
    local = ["marketplace"] if rows["marketplace"].any() else []
    labels = [*local, "arm", "metric"]
    cells = (
        [
            *(row[label] or "all" for label in labels),
            experiments.percent(row["lift"], row["low"], row["high"]),
            _verdict(row),
        ]
        for row in rows.to_dict("records")
    )
    return experiments.table(map(str.capitalize, [*labels, "lift", "verdict"]), cells)


def _verdict(row: dict[str, Any]) -> str:
    if row["verdict"] != "undecided":
        return str(row["verdict"]).replace("unknown", "no interval")
    needed = 1 + row["more_traffic"]
    return "needs 100x+ traffic" if needed > 99 else f"needs {needed:.2g}x traffic"

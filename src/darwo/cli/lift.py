"""`darwo lift`."""

from typing import Annotated

import typer

from darwo.cli import experiments
from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(
    results: experiments.ResultsArgument,
    decisions: experiments.DecisionsOption = None,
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
    sequential: Annotated[
        bool, typer.Option("--sequential", help="Intervals that stay valid when checked daily.")
    ] = False,
    allowance: experiments.AllowanceOption = None,
    experiment: experiments.ExperimentOption = None,
    cumulative: experiments.CumulativeOption = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the lifts to this table.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge an A/B test: whether the goal is kept, and each lift with its 95% interval.

    If darwo's service split the traffic, give the orders and its decision log.

    Example: darwo lift orders.csv --decisions decisions/

    If your own platform did, give its export: totals, means with variances, or lifts.

    Example: darwo lift results.csv --tolerance ctr=1
    """
    from darwo.api.lift import lift
    from darwo.tables.write import write_table

    tolerances = {
        metric: experiments.number("--tolerance", loss.removesuffix("%"))
        for metric, loss in experiments.named("--tolerance", tolerance, "ctr").items()
    }
    result = lift(
        results,
        control=control,
        share=experiments.shares(share),
        tolerance=tolerances,
        min_lift=min_lift,
        sequential=sequential,
        allowance=allowance,
        decisions=decisions,
        experiment=experiment,
        cumulative=cumulative,
        project=project,
    )
    if out:
        write_table(out, result.to_arrow())
    emit_result(as_json, result)

"""`darwo evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from darwo.cli.shared import (
    JsonOption,
    LogsArgument,
    OutcomesOption,
    ProjectOption,
    SchedulerOption,
    SinceOption,
    emit_result,
    source_of,
)
from darwo.errors import RefusedError


def command(
    logs: LogsArgument,
    model: Annotated[str, typer.Option(metavar="M", help="A version or an alias.")] = "champion",
    outcomes: OutcomesOption = None,
    since: SinceOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The report. Default: evaluation.html in the project."),
    ] = None,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge a version on a log, by segment and by day, and write an HTML report.

    Exits 1 when it clearly misses its goal.

    Example: darwo evaluate decisions --since 7d --outcomes orders.csv
    """
    from darwo.api.evaluate import evaluate

    found = evaluate(
        source_of(logs),
        model=model,
        outcomes=outcomes,
        since=since,
        out=out,
        scheduler=scheduler,
        project=project,
    )
    emit_result(as_json, found)
    if found.misses_goal:
        raise typer.Exit(RefusedError.exit_code)

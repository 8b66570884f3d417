from typing import Annotated

import typer

from darwo.cli.shared import (
    JsonOption,
    LogArgument,
    ProjectOption,
    SchedulerOption,
    emit_result,
)


def command(
    log: LogArgument,
    out: Annotated[
        str,
        typer.Option(metavar="FILE", help="The file or URL to write: .parquet, .csv or .jsonl."),
    ],
    model: Annotated[
        str, typer.Option(metavar="ALIAS_OR_VERSION", help="The model that decides.")
    ] = "champion",
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write what /rerank would answer: one row for each impression, in order of id.

    Example: darwo score log.parquet --out decisions.csv --model challenger
    """
    from darwo.api.score import score

    emit_result(as_json, score(log, out=out, model=model, scheduler=scheduler, project=project))

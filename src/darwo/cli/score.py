from typing import Annotated

import typer

from darwo.cli.shared import (
    JsonOption,
    LogArgument,
    ProjectOption,
    SchedulerOption,
    emit,
    open_project,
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
    from darwo.registry.models import Registry
    from darwo.tables.findings import counted
    from darwo.tables.score import check_target, score_log
    from darwo.tables.sources import shown

    opened = open_project(project)
    check_target(log, out)
    registry = Registry(opened)
    version = registry.resolve(model)
    count = score_log(registry.load(version), version, log, out, opened.settings, scheduler)
    emit(
        as_json,
        {"out": shown(out), "impressions": count, "model_version": version},
        f"Wrote version {version}'s decisions for {counted(count, 'impression')} to {shown(out)}",
    )

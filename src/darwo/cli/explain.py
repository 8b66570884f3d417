"""`darwo explain`."""

from pathlib import Path
from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, LogArgument, ProjectOption, emit_result


def command(
    log: LogArgument,
    impression_id: Annotated[str, typer.Argument(help="As the log has it.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ALIAS_OR_VERSION", help="Default: the champion, or else the challenger."
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the slates too: .png, .svg or .pdf.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show why an impression gets its weight: every slate, with its KL and revenue.

    Example: darwo explain log.parquet s0-17 --plot slates.png
    """
    from darwo.api.explain import explain

    emit_result(as_json, explain(log, impression_id, model=model, plot=plot, project=project))

"""`darwo serve`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


def command(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 3000,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes, one for each core. Default: 1.")
    ] = None,
    challenger_share: Annotated[
        float | None, typer.Option(help="Test each sound challenger on this share of units.")
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Split units among this study's arms.")
    ] = None,
    decision_log: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Log each decision here.")
    ] = None,
    decision_log_sample: Annotated[
        float | None, typer.Option(metavar="X", help="Log only this share of units. Default: 1.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the champion over HTTP, and follow `rollout`, `promote`, `steer` and `rollback`.

    Until there is a champion, it answers with today's ranking.
    Set DARWO_TOKEN to require a bearer token.

    Example: darwo serve --workers 2 --decision-log decisions
    """
    from darwo.serving.background import report_to_stderr
    from darwo.serving.launch import launch, stoppable

    options = {
        "workers": workers,
        "challenger_share": challenger_share,
        "study": study,
        "decision_log": decision_log and str(decision_log.resolve()),
        "decision_log_sample": decision_log_sample,
    }
    serving = open_project(project).settings.serving.model_dump(exclude_unset=True)
    serving |= {name: value for name, value in options.items() if value is not None}
    report_to_stderr()
    with stoppable(), launch(open_project(project, serving=serving), host, port) as url:
        emit(as_json, {"url": url}, f"Ready at {url}, which shows the API. Ctrl-C stops.")
        signal.pause()

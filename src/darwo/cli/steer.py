"""`darwo steer`."""

import signal
import sys
from collections.abc import Callable
from datetime import timedelta
from time import monotonic, sleep
from typing import TYPE_CHECKING, Annotated

import typer

from darwo.cli.shared import (
    JsonOption,
    LogsArgument,
    OutcomesOption,
    ProjectOption,
    SchedulerOption,
    SinceOption,
    emit,
    emit_result,
    open_project,
    source_of,
)
from darwo.errors import DarwoError, InputError, RefusedError
from darwo.results import printable

if TYPE_CHECKING:
    from darwo.api.steer import Steering


def command(
    logs: LogsArgument,
    outcomes: OutcomesOption = None,
    since: SinceOption = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="Keep running, with a step each span, as in 1h."),
    ] = None,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move the champion's prices so that its goal holds over all that it has served.

    Exits 1, and changes nothing, on thin, stale or implausible data.

    Example: darwo steer decisions --outcomes orders.csv
    """
    from darwo.api.steer import steer
    from darwo.tables.window import parse_since

    window = parse_since(since)

    def step() -> "Steering":
        steered = steer(
            source_of(logs), outcomes=outcomes, since=window, scheduler=scheduler, project=project
        )
        emit_result(as_json, steered)
        return steered

    if every is not None:
        open_project(project)  # Wrong settings fail at once.
        _repeat(step, _seconds(every), as_json)
    elif step().refused:
        raise typer.Exit(RefusedError.exit_code)


def _seconds(every: str) -> float:
    from darwo.tables.window import parse_since

    try:
        span = parse_since(every)
    except InputError:
        span = None
    if not isinstance(span, timedelta) or not timedelta(seconds=1) <= span <= timedelta(days=366):
        raise InputError(f"--every has {every!r}. Give a span such as 15m, 1h or 1d.")
    return span.total_seconds()


def _repeat(step: Callable[[], object], seconds: float, as_json: bool) -> None:
    """Until Ctrl-C or SIGTERM. A step that fails is reported, and the next one tries again."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start = monotonic()
    try:
        while True:
            try:
                step()
            except (DarwoError, OSError) as error:
                emit(as_json, {"error": str(error)})
                print(f"Error: {printable(str(error))}", file=sys.stderr)
            sys.stdout.flush()
            sleep(seconds - (monotonic() - start) % seconds)
    except KeyboardInterrupt:
        return

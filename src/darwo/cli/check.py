"""`darwo check`."""

import typer

from darwo.cli.shared import (
    JsonOption,
    LogsArgument,
    OutcomesOption,
    ProjectOption,
    SchedulerOption,
    emit_result,
    source_of,
)
from darwo.errors import InputError


def command(
    logs: LogsArgument,
    outcomes: OutcomesOption = None,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List all of a log's faults, with counts and example rows. Exits 2 if there are any.

    Example: darwo check log.parquet
    """
    from darwo.api.check import check

    found = check(source_of(logs), outcomes=outcomes, scheduler=scheduler, project=project)
    emit_result(as_json, found)
    if not found.ok:
        raise typer.Exit(InputError.exit_code)

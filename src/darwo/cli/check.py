import typer

from darwo.cli.shared import (
    JsonOption,
    LogArgument,
    ProjectOption,
    SchedulerOption,
    emit,
    open_project,
)
from darwo.errors import InputError


def command(
    log: LogArgument,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List all of a log's faults, with counts and example rows. Exits 2 if there are any.

    Example: darwo check log.parquet
    """
    from darwo.tables.findings import counted
    from darwo.tables.log import open_log

    with open_log(log, open_project(project).settings, scheduler) as opened:
        for _ in opened.scan(len, "Checking the log"):
            pass
    opened.check_size()
    faults, notes = opened.findings.listed(opened.names)
    size = (
        f"{counted(opened.impressions, 'impression')} in {counted(opened.rows, 'row')} of "
        f"{counted(len(opened.names), 'file')}"
    )
    emit(
        as_json,
        {
            "ok": not faults,
            "impressions": opened.impressions,
            "rows": opened.rows,
            "files": len(opened.names),
            "optional_columns": opened.optional_columns,
            "faults": faults,
            "notes": notes,
        },
        f"Read {size}. Optional columns: {', '.join(opened.optional_columns) or 'none'}.",
        *(f"Note: {note}" for note in notes),
        *(f"Fault: {fault}" for fault in faults),
        f"Found {counted(len(faults), 'fault')}." if faults else "No faults. Next: darwo compare",
    )
    if faults:
        raise typer.Exit(InputError.exit_code)

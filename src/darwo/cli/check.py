import shlex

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
    from darwo.tables.findings import counted, quoted
    from darwo.tables.log import open_log
    from darwo.tables.marketplaces import price_levels
    from darwo.tables.sources import shown

    settings = open_project(project).settings
    with open_log(log, settings, scheduler) as opened:
        levels = list(opened.scan(price_levels, "Checking the log"))
    opened.findings.update(opened.check_for_training(levels, settings))
    faults, notes = opened.findings.listed(opened.names)
    ignored = list(opened.findings.ignored)
    summary = f"Read {counted(opened.rows, 'row')} of {counted(len(opened.names), 'file')}"
    summary += f", with {counted(opened.impressions, 'impression')}." if opened.impressions else "."
    summary += f"\nOptional columns: {', '.join(opened.optional_columns) or 'none'}."
    if ignored:
        summary += f"\nIgnored: {quoted(ignored)}. To use one, map it under columns in darwo.toml."
    passed = f"No faults. Next: darwo compare {shlex.quote(shown(log))}"
    emit(
        as_json,
        {
            "ok": not faults,
            "impressions": opened.impressions,
            "rows": opened.rows,
            "files": len(opened.names),
            "optional_columns": opened.optional_columns,
            "ignored_columns": ignored,
            "faults": faults,
            "notes": notes,
        },
        summary,
        *(f"Note: {note}" for note in notes),
        *(f"Fault: {fault}" for fault in faults),
        f"Found {counted(len(faults), 'fault')}." if faults else passed,
    )
    if faults:
        raise typer.Exit(InputError.exit_code)

"""`darwo doctor`."""

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Check the settings, the stores and the champion. Exits 1 if something needs mending.

    Example: darwo doctor --project ads
    """
    with progress.step("Checking the project"):
        from darwo.api.doctor import doctor

        checkup = doctor(project)
    emit_result(as_json, checkup)
    if not checkup.ok:
        raise typer.Exit(1)

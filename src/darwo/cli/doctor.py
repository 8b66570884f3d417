"""`darwo doctor`."""

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Check the settings, the stores and the champion. Exits 1 if something needs mending.

    Example: darwo doctor --project ads
    """
    opened = open_project(project)
    with progress.step("Checking the project"):
        from darwo.health import examine

        findings = list(examine(opened))
    healthy = all(finding.status != "problem" for finding in findings)
    emit(
        as_json,
        {"ok": healthy, "checks": [finding._asdict() for finding in findings]},
        *(f"{found.status:<9}{found.check:<14}{found.detail}" for found in findings),
    )
    if not healthy:
        raise typer.Exit(1)

"""`darwo promote`."""

from typing import Annotated

import typer

from darwo import frameworks, progress
from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(
    version: Annotated[
        str | None, typer.Argument(help="A version or an alias. Default: the challenger.")
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Override the gate. The version must still load and run."),
    ] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a version the champion, if it keeps its goal and earns no less than the champion.

    Example: darwo promote 3
    """
    with progress.step("Checking the version"), frameworks.uncollected():
        from darwo.api.promote import promote

        result = promote(version, force=force, project=project)
    emit_result(as_json, result)

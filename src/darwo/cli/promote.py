"""`darwo promote`."""

from typing import Annotated

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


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
    with progress.step("Checking the version"):
        from darwo.registry.promotion import promote

        move = promote(open_project(project), version, force)
    replaced = f", in place of version {move.previous}" * (
        move.previous not in (None, move.champion)
    )
    emit(as_json, vars(move), f"Version {move.champion} is the champion{replaced}.", *move.notes)

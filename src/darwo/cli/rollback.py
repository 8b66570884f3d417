"""`darwo rollback`."""

from typing import Annotated

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(
    trained: Annotated[
        bool,
        typer.Option("--trained", help="Go back to the previous trained model, past all steps."),
    ] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo the last steering step or promotion. Run it again to go further back.

    Example: darwo rollback --trained
    """
    with progress.step("Checking the previous champion"):
        from darwo.api.rollback import rollback

        result = rollback(trained=trained, project=project)
    emit_result(as_json, result)

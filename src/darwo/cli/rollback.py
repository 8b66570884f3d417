"""`darwo rollback`."""

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Restore the previous champion. Run it again to go further back.

    Example: darwo rollback --project ads
    """
    with progress.step("Checking the previous champion"):
        from darwo.registry.promotion import rollback

        move = rollback(open_project(project))
    emit(
        as_json,
        vars(move),
        *move.notes,
        f"Version {move.champion} is the champion again.",
        f"To undo this: darwo promote {move.previous}",
    )

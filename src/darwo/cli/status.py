"""`darwo status`."""

from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Show the champion, the challenger, and what each earned on held-out impressions.

    Example: darwo status --json
    """
    from darwo.api.status import status

    emit_result(as_json, status(project=project))

"""`darwo build`."""

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Build a bento from the champion, to serve, export or containerize with BentoML.

    Example: darwo build && bentoml serve darwo:latest
    """
    from darwo.api.build import build

    with progress.step("Building the bento"):
        built = build(project=project)
    emit_result(as_json, built)

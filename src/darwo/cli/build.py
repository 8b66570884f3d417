"""`darwo build`."""

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Build a bento from the champion, to serve, export or containerize with BentoML.

    Example: darwo build && bentoml serve darwo:latest
    """
    from darwo.serving.bento import build

    with progress.step("Building the bento"):
        built = build(open_project(project))
    version = built.routing.champion.version
    emit(
        as_json,
        {"tag": built.tag, "version": version, "variables": built.variables},
        f"Built {built.tag}. It serves {built.routing}.",
        *(f"Its feature store needs {name} in the environment." for name in built.variables),
        f"Next: bentoml serve {built.tag}",
    )

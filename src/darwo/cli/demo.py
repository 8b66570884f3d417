"""`darwo demo`."""

from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, ProjectOption


def command(
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep serving on port 3000 until Ctrl-C.")
    ] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the whole job on a simulated log, ending with a request to the real service.

    It works in a new folder, darwo-demo, with stores of its own.

    Example: darwo demo --serve
    """
    from darwo.cli.demo_steps import run_demo

    run_demo(project, serve, as_json)

"""`darwo rollout`."""

from typing import Annotated, Any, Literal

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit_result

group = typer.Typer(
    help="Give a model traffic step by step.\n\nExample: darwo rollout start --share 0.1",
    no_args_is_help=True,
)

VersionArgument = Annotated[
    str | None, typer.Argument(help="A version or an alias. Default: the challenger.")
]


def _fraction(share: str) -> float:
    return float(share[:-1]) / 100 if share.endswith("%") else float(share)


ShareOption = Annotated[
    float,
    typer.Option(parser=_fraction, metavar="X", help="The share of units, such as 0.1 or 10%."),
]


@group.command()
def shadow(
    version: VersionArgument = None,
    control: Annotated[
        Literal["today", "champion"],
        typer.Option(help="Who answers: today's ranking, or the champion."),
    ] = "today",
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer with today's ranking, and log what a version would have done.

    Example: darwo rollout shadow
    """
    _run("shadow", as_json, version=version, control=control, project=project)


@group.command()
def start(
    share: ShareOption,
    version: VersionArgument = None,
    control: Annotated[
        Literal["today", "champion"] | None,
        typer.Option(help="Who serves the other units. Default: the champion, if there is one."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Override the gate. Name the version by its number.")
    ] = False,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run this filter study instead.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Begin an A/B test of a version that passed the gate.

    Example: darwo rollout start --share 0.1
    """
    options = {"share": share, "control": control, "force": force, "study": study}
    _run("start", as_json, version=version, project=project, **options)


@group.command()
def ramp(share: ShareOption, project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Change the test's share. The challenger keeps the units that it has.

    Example: darwo rollout ramp --share 0.5
    """
    _run("ramp", as_json, share=share, project=project)


@group.command()
def stop(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """End the shadow, test or study. A holdback goes on.

    Example: darwo rollout stop
    """
    _run("stop", as_json, project=project)


@group.command()
def holdback(
    share: ShareOption, project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Keep some units on today's ranking, to measure the lasting gain. 0 ends it.

    Example: darwo rollout holdback --share 0.05
    """
    _run("holdback", as_json, share=share, project=project)


@group.command()
def status(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Show who serves what share, and since when.

    Example: darwo rollout status --json
    """
    _run("status", as_json, project=project)


def _run(name: str, as_json: bool, **options: Any) -> None:
    with progress.step("Asking the registry"):
        from darwo.api import rollout

        result = getattr(rollout, name)(**options)
    emit_result(as_json, result)

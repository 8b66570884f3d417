"""The options and the output that all commands have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from darwo.errors import InputError
from darwo.results import Result, show

if TYPE_CHECKING:
    from rich.console import RenderableType

    from darwo.project import Project

ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project", metavar="DIR", help="The project folder. Default: DARWO_PROJECT, else here."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
LogArgument = Annotated[
    str, typer.Argument(metavar="LOG", help="An impression log: a file, a folder or a URL.")
]
LogsArgument = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="An impression log: files, folders or URLs."),
]
OutcomesOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Orders, joined to the log by impression_id and item_id."),
]
SinceOption = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Only the log's end, as in 7d, or from a date on."),
]
MaximizeOption = Annotated[
    Literal["ad_revenue", "total_revenue"] | None,
    typer.Option(help="The objective. Default: ad_revenue."),
]
MaxGmvLossOption = Annotated[
    str | None,
    typer.Option(metavar="PCT", help="The percentage of GMV to give up at most, or `unset`."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Read the log on this Dask cluster."),
]
KlBudgetOption = Annotated[
    str | None,
    typer.Option(metavar="X", help="The most KL that a slate may have, or `unset`: from the log."),
]
MaxPurchaseLossOption = Annotated[
    float | None,
    typer.Option(metavar="PCT", help="The percentage of purchases to give up at most."),
]
MaxRevenueLossOption = Annotated[
    float | None,
    typer.Option(metavar="PCT", help="The percentage of total revenue to give up at most."),
]


def source_of(paths: list[str]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else paths


def number_or_unset(option: str, text: str | None) -> float | Literal["unset"] | None:
    if text is None:
        return None
    try:
        return "unset" if text == "unset" else float(text)
    except ValueError:
        raise InputError(f"{option} has {text!r}. Give a number, or `unset`.") from None


def open_project(folder: Path | None, **options: Any) -> "Project":
    """The project, with the options that were given on top of its settings."""
    from darwo.project import Project

    return Project.open(folder, **options)


def emit(as_json: bool, result: Mapping[str, Any], *for_people: "RenderableType") -> None:
    """Print a command's result. In JSON, NaN becomes null."""
    if as_json:
        import msgspec

        typer.echo(msgspec.json.encode(result))
        return
    show(for_people)


def emit_result(as_json: bool, result: Result) -> None:
    if as_json:
        emit(True, result.to_dict())
    else:
        show(result.describe())

"""The options that `lift` and `tune` share."""

import math
from collections.abc import Iterable
from typing import Annotated

import typer

from darwo.errors import InputError

ResultsArgument = Annotated[
    str,
    typer.Argument(
        metavar="RESULTS", help="Orders or other outcomes, or an A/B platform's export."
    ),
]
ControlOption = Annotated[
    str | None,
    typer.Option("--control", metavar="ARM", help="The control arm, if its name does not say."),
]
ShareOption = Annotated[
    list[str] | None,
    typer.Option(
        "--share",
        metavar="ARM=SHARE",
        help="An arm's planned share of traffic, as in control=50%. Others divide the rest.",
    ),
]
DecisionsOption = Annotated[
    str | None,
    typer.Option(
        "--decisions",
        metavar="FOLDER",
        help="The service's decision log, as a folder or a URL. Default: the settings'.",
    ),
]
ExperimentOption = Annotated[
    str | None, typer.Option("--experiment", metavar="ID", help="Take only this experiment.")
]
CumulativeOption = Annotated[
    bool | None,
    typer.Option("--cumulative/--daily", help="Whether each day's row includes earlier days."),
]
AllowanceOption = Annotated[
    float | None,
    typer.Option(
        "--allowance",
        min=1,
        metavar="X",
        help="Widen intervals X times where rows cannot show how users differ. Default: 3.",
    ),
]


def named(option: str, values: Iterable[str] | None, default: str | None = None) -> dict[str, str]:
    """`NAME=VALUE` pairs, from a repeated option or between commas. A bare value is `default`'s."""
    pairs: dict[str, str] = {}
    for value in values or ():
        for pair in value.split(",") if value.count("=") > 1 else [value]:
            name, _, text = (part.strip() for part in pair.rpartition("="))
            if not (name := name or default or ""):
                raise InputError(f"{option} {value!r} has no name. Write NAME=VALUE.")
            if name in pairs:
                raise InputError(f"{option} gives {name} twice. Keep one.")
            pairs[name] = text
    return pairs


def numbers(
    option: str, values: Iterable[str] | None, default: str | None = None
) -> dict[str, float]:
    return {name: number(option, text) for name, text in named(option, values, default).items()}


def shares(values: Iterable[str] | None) -> dict[str, float]:
    """A share with a percent sign becomes a fraction, as 1% could otherwise mean everything."""
    return {
        arm: number("--share", text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        for arm, text in named("--share", values).items()
    }


def number(option: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{option} has {text!r}, which is not a number. Write it like 0.45.")
    return value

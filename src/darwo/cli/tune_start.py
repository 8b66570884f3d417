"""`darwo tune start`."""

from string import digits
from typing import Annotated, Any, Literal

import typer

from darwo.cli.experiments import named, number, numbers
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project
from darwo.cli.tune_output import describe_plan
from darwo.errors import InputError

EXAMPLE = "--threshold quality=0.2:0.6 --control quality=0.55 --max-ctr-loss 1"


def _loss(metric: str) -> Any:
    return typer.Option(metavar="PCT", help=f"The percentage of {metric} that may be lost.")


def start(
    name: Annotated[
        str | None, typer.Argument(help="The study's name, which its arms carry. Default: filter.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW:HIGH",
            help="A threshold and its bounds, up to five times. "
            "NAME is a marketplace, or quality for all the others.",
        ),
    ] = None,
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A threshold's value in production today."),
    ] = None,
    max_ctr_loss: Annotated[float | None, _loss("CTR")] = None,
    max_quality_loss: Annotated[float | None, _loss("quality")] = None,
    max_revenue_loss: Annotated[float | None, _loss("ad revenue")] = None,
    min_chance: Annotated[
        float | None,
        typer.Option(help="The least chance that a recommendation keeps these. Default: 0.7."),
    ] = None,
    method: Annotated[
        Literal["default", "paper-pi", "paper-ei"] | None,
        typer.Option(help="darwo's own optimizer, or the paper's with PI or EI."),
    ] = None,
    reward: Annotated[
        float | None, typer.Option(help="The paper's weight on CTR within the tolerance.")
    ] = None,
    penalty: Annotated[
        float | None, typer.Option(help="The paper's weight on CTR past the tolerance.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**32, help="Seeds the suggestions.")
    ] = None,
    earlier: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="STUDY",
            help="Take this study's settings, with its recommendation as the control.",
        ),
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Begin a study of one to five quality thresholds.

    Example: darwo tune start --threshold quality=0.2:0.6 --control quality=0.55 --max-ctr-loss 1
    """
    from darwo.registry.study import Plan
    from darwo.training.afa.steps import Steps

    opened = open_project(project)
    fields = Steps.resume(opened, earlier).sequel() if earlier else {"bounds": {}, "control": {}}
    ranges = named("--threshold", threshold, "quality")
    fields["bounds"] |= {key: _range(text) for key, text in ranges.items()}
    fields["control"] |= numbers("--control", control, next(iter(fields["bounds"]), "quality"))
    given = {
        "max_ctr_loss": max_ctr_loss,
        "max_quality_loss": max_quality_loss,
        "max_revenue_loss": max_revenue_loss,
        "min_chance": min_chance,
        "method": method,
        "reward": reward,
        "penalty": penalty,
        "seed": seed,
    }
    fields |= {key: value for key, value in given.items() if value is not None}
    if not (fields["bounds"] and fields["control"] and "max_ctr_loss" in fields):
        raise InputError(f"A study needs bounds, a control and a tolerance, as in: {EXAMPLE}")
    study = Steps.start(opened, name or _name_after(earlier), Plan(**fields)).study
    emit(
        as_json,
        {"study": study.name, "run_id": study.run_id, "plan": study.plan},
        describe_plan(study),
        "Next: darwo tune ask",
    )


def _name_after(earlier: str | None) -> str:
    """filter, then filter2, filter3 and so on."""
    if earlier is None:
        return "filter"
    stem = earlier.rstrip(digits)
    return f"{stem}{int(earlier.removeprefix(stem) or 1) + 1}"


def _range(text: str) -> tuple[float, float]:
    low, colon, high = text.replace("..", ":").partition(":")
    if not colon:
        raise InputError(f"--threshold has {text!r}. Give LOW:HIGH, as in quality=0.2:0.6.")
    return number("--threshold", low), number("--threshold", high)

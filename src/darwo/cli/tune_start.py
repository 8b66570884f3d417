"""`darwo tune start`."""

from collections.abc import Iterable
from string import digits
from typing import Annotated, Any, Literal

import typer

from darwo.cli.experiments import named, number, numbers
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project
from darwo.cli.tune_output import describe_forecasts, describe_plan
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
    log: Annotated[
        str | None,
        typer.Option(
            "--log",
            metavar="LOG",
            help="An impression log with quality. The study starts from the thresholds' effects "
            "on it, and proposes any bounds that you leave out.",
        ),
    ] = None,
    maximize: Annotated[
        Literal["scale", "revenue"] | None,
        typer.Option(help="Ads shown per query, the default, or ad revenue per query."),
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

    Example: darwo tune start --log log.parquet --control quality=0.55 --max-ctr-loss 1
    """
    from darwo.registry.study import Plan
    from darwo.training.afa.steps import Steps, check_servable
    from darwo.training.afa.study import FIRST_ROUND_ARMS, tuner_of

    opened = open_project(project)
    fields = (
        Steps.resume(opened, earlier).next_plan_fields()
        if earlier
        else {"bounds": {}, "control": {}}
    )
    fields["bounds"] |= ranges(threshold, "quality")
    fields["control"] |= numbers("--control", control, next(iter(fields["bounds"]), "quality"))
    given = {
        "max_ctr_loss": max_ctr_loss,
        "max_quality_loss": max_quality_loss,
        "max_revenue_loss": max_revenue_loss,
        "maximize": maximize,
        "min_chance": min_chance,
        "method": method,
        "reward": reward,
        "penalty": penalty,
        "seed": seed,
    }
    fields |= {key: value for key, value in given.items() if value is not None}
    if "max_ctr_loss" not in fields or not (log or (fields["bounds"] and fields["control"])):
        raise InputError(
            f"A study needs bounds (or --log), a control and a tolerance, as in: {EXAMPLE}"
        )
    study = Steps.start(opened, name or _name_after(earlier), Plan(**fields), log=log).study
    tuner, notes = tuner_of(study), []
    try:
        check_servable(opened, study)
    except InputError as error:
        notes.append(
            f"Only your own platform can run this study: darwo would not serve it. {error}"
        )
    forecasts = []
    if flat := tuner.is_flat():
        notes.append(tuner.recommend().advice)
    elif study.replay and not study.records:
        forecasts = [tuner.predict(arm) for arm in tuner.ask(FIRST_ROUND_ARMS)]
    result = {"study": study.name, "run_id": study.run_id, "plan": study.plan}
    emit(
        as_json,
        result | {"replay": study.replay, "forecasts": forecasts, "stop": flat, "notes": notes},
        *describe_plan(study),
        *describe_forecasts(forecasts),
        *notes,
        *["Next: darwo tune ask"] * (not flat),
    )


def ranges(values: Iterable[str] | None, default: str) -> dict[str, tuple[float, float]]:
    """The bounds that --threshold gives. A range with no name is `default`'s."""
    return {name: _range(text) for name, text in named("--threshold", values, default).items()}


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

"""`darwo ptr`."""

from pathlib import Path
from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, LogArgument, OutcomesOption, ProjectOption, emit_result

group = typer.Typer(
    help="Fit and use a purchase model, for a log that has no ptr.\n\n"
    "Example: darwo ptr fit log.parquet --features price,sales",
    no_args_is_help=True,
)


@group.command()
def fit(
    log: LogArgument,
    features: Annotated[
        list[str] | None,
        typer.Option("--features", metavar="A,B", help="The columns to learn from."),
    ] = None,
    text_features: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="More columns, which hold names rather than numbers."),
    ] = None,
    outcomes: OutcomesOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn `purchased` from the features, allowing for slots, and keep the model in MLflow.

    Example: darwo ptr fit log.parquet --features price,sales,category --text-features brand
    """
    from darwo.api import ptr

    numbers, texts = ",".join(features or ()), ",".join(text_features or ())
    emit_result(as_json, ptr.fit(log, numbers, texts, outcomes=outcomes, project=project))


@group.command()
def predict(
    log: LogArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The log to write, with its ptr.")],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="The run of a fit. Default: the latest.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a log again, with `ptr` from the purchase model.

    Example: darwo ptr predict log.parquet --out with-ptr.parquet
    """
    from darwo.api import ptr

    emit_result(as_json, ptr.predict(log, out=out, run=run, project=project))

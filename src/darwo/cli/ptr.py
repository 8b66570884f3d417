"""`darwo ptr`."""

from pathlib import Path
from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, LogArgument, ProjectOption, emit, open_project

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
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn `purchased` with LambdaMART and Platt scaling, and keep the model in MLflow.

    Example: darwo ptr fit log.parquet --features price,sales,category --text-features brand
    """
    from darwo.training.upstream import ptr

    run_id, figures = ptr.fit(open_project(project), log, _names(features), _names(text_features))
    emit(
        as_json,
        {"run_id": run_id, **figures},
        f"The purchase model is in the MLflow run {run_id}. On the latest 20% of the log:",
        "  AUC {auc:.3f}, MRR {mrr:.3f}, NDCG@6 {ndcg_at_6:.3f}, NDCG@12 {ndcg_at_12:.3f}\n"
        "  mean ptr {mean_ptr:.3g}, against a purchase rate of {purchase_rate:.3g}".format(
            **figures
        ),
        "Next: darwo ptr predict LOG --out with-ptr.parquet",
    )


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
    from darwo.training.upstream import ptr

    run_id, rows = ptr.predict(open_project(project), log, out, run)
    emit(
        as_json,
        {"out": str(out), "rows": rows, "run_id": run_id},
        f"Wrote {rows:,} rows to {out}, with ptr from the MLflow run {run_id}",
    )


def _names(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or [] for name in option.split(",") if name.strip()]

"""`darwo compare`."""

from pathlib import Path
from typing import Annotated

import typer

from darwo import frameworks
from darwo.cli.shared import (
    JsonOption,
    KlBudgetOption,
    LogsArgument,
    MaxGmvLossOption,
    MaximizeOption,
    MaxPurchaseLossOption,
    MaxRevenueLossOption,
    OutcomesOption,
    ProjectOption,
    SchedulerOption,
    SinceOption,
    emit_result,
    number_or_unset,
    source_of,
)


def command(
    logs: LogsArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The report. Default: report.html in the project."),
    ] = None,
    maximize: MaximizeOption = None,
    max_purchase_loss: MaxPurchaseLossOption = None,
    max_revenue_loss: MaxRevenueLossOption = None,
    max_gmv_loss: MaxGmvLossOption = None,
    kl_budget: KlBudgetOption = None,
    outcomes: OutcomesOption = None,
    since: SinceOption = None,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge every policy on a log, say which to ship, and write an HTML report.

    The quality filter is `quality_thresholds` in darwo.toml, else the champion's. It applies to
    today's ranking too: only an A/B test can judge a filter, and `darwo tune` runs those.

    Example: darwo compare log.parquet --out report.html --max-purchase-loss 0.5
    """
    with frameworks.uncollected():
        frameworks.load_xgboost_alone()
        from darwo.api.compare import compare

    compared = compare(
        source_of(logs),
        out=out,
        maximize=maximize,
        max_purchase_loss=max_purchase_loss,
        max_revenue_loss=max_revenue_loss,
        max_gmv_loss=number_or_unset("--max-gmv-loss", max_gmv_loss),
        kl_budget=number_or_unset("--kl-budget", kl_budget),
        outcomes=outcomes,
        since=since,
        scheduler=scheduler,
        project=project,
    )
    emit_result(as_json, compared)

"""`darwo train`."""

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
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="P",
            help="The policy, as `darwo compare` names it. Default: the champion's, else learned.",
        ),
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
    """Fit a policy on a log, judge it on the latest part, and register it as the challenger.

    The quality filter is `quality_thresholds` in darwo.toml, else the champion's.

    Example: darwo train log.parquet --policy priced --max-purchase-loss 0.5
    """
    with frameworks.uncollected():
        frameworks.load_xgboost_alone()
        from darwo.api.train import train

    trained = train(
        source_of(logs),
        policy=policy,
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
    emit_result(as_json, trained)

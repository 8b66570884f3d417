"""`darwo train`."""

from typing import Annotated

import typer

from darwo.cli.shared import (
    JsonOption,
    KlBudgetOption,
    LogArgument,
    MaxPurchaseLossOption,
    MaxRevenueLossOption,
    ProjectOption,
    SchedulerOption,
    emit,
    open_project,
)


def command(
    log: LogArgument,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="P", help="The policy, as `darwo compare` names it. Default: learned."
        ),
    ] = None,
    kl_budget: KlBudgetOption = None,
    max_purchase_loss: MaxPurchaseLossOption = None,
    max_revenue_loss: MaxRevenueLossOption = None,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit a policy on a log, judge it on the latest part, and register it as the challenger.

    Example: darwo train log.parquet --policy priced --max-purchase-loss 0.5
    """
    opened = open_project(
        project,
        policy=policy,
        kl_budget=kl_budget,
        max_purchase_loss=max_purchase_loss,
        max_revenue_loss=max_revenue_loss,
    )
    from darwo.cli.train_output import describe, summary
    from darwo.training.train import train

    trained = train(opened, log, scheduler)
    emit(as_json, summary(trained), *describe(trained))

"""`darwo compare`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from rich.console import RenderableType

    from darwo.report.report import Report


def command(
    log: LogArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The report. Default: report.html in the project."),
    ] = None,
    kl_budget: KlBudgetOption = None,
    max_purchase_loss: MaxPurchaseLossOption = None,
    max_revenue_loss: MaxRevenueLossOption = None,
    scheduler: SchedulerOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge every policy on a log, say which to ship, and write an HTML report.

    Example: darwo compare log.parquet --out report.html --max-purchase-loss 0.5
    """
    goal = {
        "kl_budget": kl_budget,
        "max_purchase_loss": max_purchase_loss,
        "max_revenue_loss": max_revenue_loss,
    }
    opened = open_project(project, **goal)
    from msgspec.structs import asdict

    from darwo.report.publish import compare_log, page_path
    from darwo.tables.sources import shown

    def ship(policy: str) -> str:
        # The report gets forwarded, so a URL goes into it without its password or signature.
        source = f"./{log}" if log.startswith("-") else shown(log)
        options = _options(policy=policy, **goal, scheduler=scheduler, project=project)
        train, promote = ["train", source, *options], ["promote", *_options(project=project)]
        return " && ".join(shlex.join(["darwo", *words]) for words in (train, promote))

    page = page_path(opened, out)
    report, run_id = compare_log(opened, log, scheduler, page, ship)
    emit(
        as_json,
        {"report": str(page), "run_id": run_id, **asdict(report)},
        *_describe(report),
        f"\nThe full report is {page}",
    )


def _options(**given: object) -> list[str]:
    pairs = ((name, value) for name, value in given.items() if value is not None)
    return [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value))]


def _describe(report: "Report") -> list["RenderableType"]:
    from rich.text import Text

    from darwo.report import wording

    verdict = report.verdict
    return [
        Text(verdict.headline, "bold"),
        *map(Text, verdict.details),
        *([f"\n  {verdict.command}"] if verdict.command else []),
        f"\nAgainst the weight {report.placement.current_weight:g}, with 95% intervals:\n",
        _table(report),
        "",
        *(Text(reason) for reason in report.out_of_reach.values() if reason not in verdict.details),
        Text(f"{wording.limits(report.limits)} {wording.PAST_LIMIT}"),
        *map(Text, report.cautions),
    ]


def _table(report: "Report") -> "RenderableType":
    from rich.table import Column, Table
    from rich.text import Text

    from darwo.report import wording

    headings = (
        "Ad revenue",
        "Purchases",
        "Total\nrevenue",
        "Gate",
        "Of the\nweight,\nslate\nlimit",
        "Over\nbudget",
        "Fall\nback",
        "µs",
    )
    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    table = Table("Policy", *columns, box=None, pad_edge=False, collapse_padding=True)
    for result in report.policies:
        lifts = (result.ad_revenue, result.purchases, result.total_revenue)
        shares = (result.share_of_weight_limit, result.share_of_slate_limit)
        table.add_row(
            result.policy,
            *(
                Text.assemble(f"{wording.signed(lift.value)}%\n", (wording.interval(lift), "dim"))
                for lift in lifts
            ),
            wording.gate(result),
            "\n".join(map(wording.share, shares)),
            wording.share(result.breach_rate),
            wording.share(result.fallback_rate if result.has_regressor else None),
            f"{result.microseconds:.1f}",
            style="bold" if result.policy == report.verdict.policy else None,
        )
    return table

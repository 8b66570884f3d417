"""`darwo explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from darwo.cli.shared import JsonOption, LogArgument, ProjectOption, emit, open_project
from darwo.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

    from darwo.report.explain import Explanation

_PLOTS = (".png", ".svg", ".pdf")


def command(
    log: LogArgument,
    impression_id: Annotated[str, typer.Argument(help="As the log has it.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ALIAS_OR_VERSION", help="Default: the champion, or else the challenger."
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the slates too: .png, .svg or .pdf.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show why an impression gets its weight: every slate, with its KL and revenue.

    Example: darwo explain log.parquet s0-17 --plot slates.png
    """
    if plot and plot.suffix.lower() not in _PLOTS:
        raise InputError(f"Cannot tell a format from {plot}. End it in one of {', '.join(_PLOTS)}.")
    opened = open_project(project)
    from msgspec.structs import asdict

    from darwo.report import explain_output
    from darwo.report.drawing import drawn
    from darwo.report.explain import explain, find_impression, find_model
    from darwo.tables.write import replacing

    used, version = find_model(opened, model)
    found = explain(used, find_impression(log, impression_id, opened.settings))
    reason = explain_output.reason(found, used)
    if plot:
        with replacing(plot) as file:
            file.write(drawn(plot.suffix[1:].lower(), (7, 7), explain_output.plot, found))
    decision = {name: getattr(found.chosen, name) for name in ("slate", "kl", "within_budget")}
    emit(
        as_json,
        {**asdict(found), **decision, "model_version": version, "reason": reason},
        *_describe(found, version, reason),
        *([f"\nThe plot is {plot}"] if plot else []),
    )


def _describe(found: "Explanation", version: str | None, reason: str) -> list["RenderableType"]:
    from rich.text import Text

    model = (
        f"Version {version} has the {found.policy} policy and a KL budget of {found.kl_budget:g}."
        if version
        else "There is no model yet, so this is the paper's greedy search with a KL budget of "
        f"{found.kl_budget:g}. It does not guard purchases: `darwo train` fits a policy that does."
    )
    bonus = f" and the bonus {found.bonus:.4g}" if found.bonus else ""
    dropped = f", less {found.filtered_out:,} of low quality" if found.filtered_out else ""
    prices = found.prices
    key = "* chosen, c current weight, ! over budget. Slates list items by their rank in ptr."
    if prices.purchase or prices.organic:
        key += (
            f" Value is ad revenue + {prices.purchase:.3g} x purchases"
            f" + {prices.organic:.3g} x selling fees."
        )
    return [
        Text(
            f"Impression {found.impression_id!r} gets the weight {found.weight:.4g}{bonus}.", "bold"
        ),
        Text(f"It has {found.candidates:,} candidates{dropped}. {model}\n\n{reason}\n"),
        _slates(found),
        Text(f"\n{key}\n"),
        _items(found),
    ]


def _slates(found: "Explanation") -> "Table":
    ranks = {item.item_id: str(item.ptr_rank) for item in found.items}
    table = _table(
        "", "Weights", "KL", "Ad\nrevenue", "Purchases", "Total\nrevenue", "Value", "Slate"
    )
    table.columns[-1].justify = "left"
    for slate in found.slates:
        earned = (slate.ad_revenue, slate.purchases, slate.total_revenue, slate.value)
        table.add_row(
            "*" * slate.chosen + "c" * slate.current + "!" * (not slate.within_budget),
            "with bonus" if slate.bonus else f"{slate.min_weight:.3f}-{slate.max_weight:.3f}",
            f"{slate.kl:.4f}",
            *(f"{amount:#.4g}" if amount < 1000 else f"{amount:,.0f}" for amount in earned),
            " ".join(ranks[item] for item in slate.slate),
            style="bold" if slate.chosen else None if slate.within_budget else "dim",
        )
    return table


def _items(found: "Explanation") -> "Table":
    table = _table("Rank in ptr", "Item", "ptr", "Price", "Ad rate", "Slot")
    slots = {item: str(slot) for slot, item in enumerate(found.chosen.slate, start=1)}
    for item in found.items:
        name = item.item_id if item.item_id.isprintable() else repr(item.item_id)
        numbers = (f"{item.ptr:#.3g}", f"{item.price:,.2f}", f"{item.ad_rate:.1%}")
        table.add_row(str(item.ptr_rank), name, *numbers, slots.get(item.item_id, ""))
    return table


def _table(*headings: str) -> "Table":
    from rich.table import Column, Table

    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    return Table(*columns, box=None, pad_edge=False, collapse_padding=True)

"""An impression's slates and items, as tables for a terminal."""

import math
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from darwo.ranking.measures import MEASURES
from darwo.ranking.model import Prices
from darwo.report.explain import Explained, Slate
from darwo.report.wording import amount, in_currency
from darwo.results import table


def tables(found: Explained, currency: str | None) -> Iterator[RenderableType]:
    yield _slates(found)
    yield f"\n{' '.join(_key(found, currency))}\n"
    yield _items(found)


def _slates(found: Explained) -> Table:
    ranks = {item.item_id: str(item.ptr_rank) for item in found.items}
    headings = ["Weights", "KL", "Ad rev.", "Purchases", "Total", "GMV", "Value"]
    drawn = table(["", *headings], (), labels=0)
    drawn.add_column("Slate")
    drawn.padding = (0, 1, 0, 0)
    for slate in found.slates:
        marks = zip(
            "*tl!",
            (slate.chosen, slate.current, slate.logged, not slate.within_budget),
            strict=True,
        )
        drawn.add_row(
            "".join(mark for mark, applies in marks if applies),
            _weights(slate),
            f"{slate.kl:.4f}",
            *(amount(getattr(slate, measure.name)) for measure in MEASURES),
            amount(slate.value),
            " ".join(ranks[item] for item in slate.slate),
            style="bold" if slate.chosen else None if slate.within_budget else "dim",
        )
    return drawn


def _weights(slate: Slate) -> str:
    if math.isnan(slate.min_weight):
        return "none"
    return "a bonus" if slate.bonus else f"{slate.min_weight:.2f}-{slate.max_weight:.2f}"


def _key(found: Explained, currency: str | None) -> Iterator[str]:
    yield f"* chosen, t today's weight, {'l logged, ' if found.logged else ''}! over budget."
    yield "Slates list items by their rank in ptr."
    yield f"Ad revenue, total revenue, GMV and value are {in_currency(currency)}."
    if (prices := found.prices) != Prices():
        terms = (
            (prices.purchase, "purchases"),
            (prices.organic, "selling fees"),
            (prices.gmv, "GMV"),
        )
        added = "".join(f" + {price:.3g} x {noun}" for price, noun in terms if price)
        yield f"Here, value is ad revenue{added}."
    if found.purchases_seen is None:
        yield "The figures take ptr on trust."
    else:
        yield f"The figures use ptr as corrected by {found.purchases_seen:,} purchases."


def _items(found: Explained) -> Table:
    def slot_in(slate: Slate | None, item_id: str) -> str:
        return str(slate.slate.index(item_id) + 1) if slate and item_id in slate.slate else ""

    chosen, logged = found.chosen, found.logged
    rows = [
        {
            "Rank": str(item.ptr_rank),
            "Item": item.item_id if item.item_id.isprintable() else repr(item.item_id),
            "ptr": f"{item.ptr:#.3g}",
            "Corrected": "" if item.corrected_ptr is None else f"{item.corrected_ptr:#.3g}",
            "Price": f"{item.price:,.2f}",
            "Ad rate": f"{item.ad_rate:.1%}",
            "Slot": slot_in(chosen, item.item_id),
            "Logged": slot_in(logged, item.item_id),
        }
        for item in found.items
    ]
    used = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    return table(used, ([row[name] for name in used] for row in rows), labels=2)

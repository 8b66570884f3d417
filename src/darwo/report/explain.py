"""One impression: every slate that a weight could give, and which of them was chosen."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from darwo.evaluation.baseline import Baseline
from darwo.ranking.batch import Batch, batch_of
from darwo.ranking.decision import SOURCES, Source
from darwo.ranking.impressions import Impressions
from darwo.ranking.measures import PURCHASES, Earnings
from darwo.ranking.model import Floats, Ints, Model, Prices
from darwo.ranking.relevance import kl_divergence
from darwo.ranking.shown import shown_slates
from darwo.ranking.slate_options import slate_options, slates_at, slot_earnings
from darwo.ranking.terms import as_trained


class Item(Struct):
    item_id: str
    ptr_rank: int
    price: float
    ptr: float
    ad_rate: float
    corrected_ptr: float | None
    """What slates are valued by. None without a correction, or if the filter dropped the item."""


class Slate(Struct):
    """Money is in the common currency."""

    slate: list[str]
    min_weight: float
    max_weight: float
    """Both are NaN for a logged slate that no weight gives."""
    bonus: float
    kl: float
    within_budget: bool
    ad_revenue: float
    purchases: float
    total_revenue: float
    gmv: float
    value: float
    chosen: bool = False
    current: bool = False
    """Whether today's weight gives it."""
    logged: bool = False


@dataclass(frozen=True, repr=False)
class Explained:
    impression_id: str
    placement: str
    marketplace: str
    policy: str
    candidates: int
    filtered_out: int
    slots: int
    current_weight: float
    keeps_today: bool
    weight: float
    bonus: float
    source: Source
    proposal: float | None
    """The regressor's weight, before it was clipped and checked."""
    kl_budget: float
    """This impression's, which today's slate may have raised."""
    prices: Prices
    """Those of its placement and marketplace."""
    purchases_seen: int | None
    """How many correct ptr. None where it is taken on trust."""
    slates: list[Slate]
    """In order of weight. Last come any that no range of weights gives, such as with a bonus."""
    items: list[Item]
    """Those in any of the slates."""

    @property
    def chosen(self) -> Slate:
        return next(slate for slate in self.slates if slate.chosen)

    @property
    def logged(self) -> Slate | None:
        return next((slate for slate in self.slates if slate.logged), None)


def explain(model: Model, impression: Impressions) -> Explained:
    given = impression.sorted_by_item()
    baseline, (key,) = Baseline(model, given), given.segments[1]
    kept, batch, slots = baseline.impressions, baseline.batch, int(baseline.slots[0])
    decided, today = baseline.decide(model), baseline.at_todays_weight
    rule, own = model.rule, model.rule.at(as_trained(model)(key))
    budget = max(rule.kl_budget, float(today.kl[0]) if rule.allows_today else 0.0)
    slates: dict[tuple[str, ...], Slate] = {}

    def add(rows: Ints, span: Floats, bonus: float, kl: float, of: Impressions = kept) -> Slate:
        """The slate of these rows, which is listed unless it already is."""
        ids = tuple(of.item_id.take(rows[rows >= 0]).to_pylist())
        own_batch = batch if of is kept else batch_of(model, of)
        earned = slot_earnings(own_batch, rows[None])[0].sum(axis=0)
        return slates.setdefault(
            ids,
            Slate(
                slate=list(ids),
                min_weight=float(span[0]),
                max_weight=float(span[-1]),
                bonus=float(bonus),
                kl=float(kl),
                within_budget=bool(kl <= budget * (1 + 1e-9)),
                **Earnings(*earned.tolist())._asdict(),
                value=float(earned @ own.prices.vector),
            ),
        )

    options = slate_options(batch)
    for weight, *span, kl in zip(
        options.weight, options.start, options.end, options.kl, strict=True
    ):
        add(slates_at(batch, np.array([weight]), slots)[0], np.array(span), 0.0, kl)
    add(decided.slate[0], decided.weight, decided.bonus[0], decided.kl[0]).chosen = True
    add(today.slate[0], today.weight, 0.0, today.kl[0]).current = True
    whole = kept if baseline.is_intact[0] else given
    shown = shown_slates(whole, baseline.slots)[0]
    if len(shown := shown[shown >= 0]):
        kl = kl_divergence(np.sort(whole.ptr)[::-1][: len(shown)], whole.ptr[shown])
        add(shown, np.array([math.nan]), 0.0, kl, whole).logged = True

    listed = {item for ids in slates for item in ids}
    return Explained(
        impression_id=given.impression_id[0].as_py(),
        placement=key[0],
        marketplace=key[1],
        policy=model.policy,
        candidates=len(given.ptr),
        filtered_out=len(given.ptr) - len(kept.ptr),
        slots=slots,
        current_weight=float(today.weight[0]),
        keeps_today=own.keeps_today,
        weight=float(decided.weight[0]),
        bonus=float(decided.bonus[0]),
        source=SOURCES[decided.source[0]],
        proposal=None if np.isnan(decided.proposal[0]) else float(decided.proposal[0]),
        kl_budget=budget,
        prices=own.prices,
        purchases_seen=model.correction.purchases if model.correction else None,
        slates=list(slates.values()),
        items=_items(given, listed, _corrected(batch, kept, listed) if model.correction else {}),
    )


def _corrected(batch: Batch, kept: Impressions, wanted: set[str]) -> dict[str, float]:
    """An item's corrected ptr is what it would sell alone, over the first slot's weight."""
    seen = batch.terms["slot_weights"][0, 0]
    return {
        item: float(slot_earnings(batch, np.array([[row]]))[0, 0, PURCHASES.column] / seen)
        for row, item in enumerate(kept.item_id.to_pylist())
        if item in wanted
    }


def _items(impression: Impressions, wanted: set[str], corrected: dict[str, float]) -> list[Item]:
    ids = impression.item_id.to_pylist()
    numbers = np.column_stack([impression.price, impression.ptr, impression.ad_rate]).tolist()
    by_ptr = enumerate(np.argsort(-impression.ptr, kind="stable"), start=1)
    return [
        Item(ids[row], rank, *numbers[row], corrected.get(ids[row]))  # type: ignore[call-arg]
        for rank, row in by_ptr
        if ids[row] in wanted
    ]

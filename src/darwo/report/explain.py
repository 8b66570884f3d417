"""One impression: every slate that a weight could give, and why one of them was chosen."""

from functools import partial

import numpy as np
import pyarrow.compute as pc
from msgspec import Struct

from darwo.errors import InputError
from darwo.evaluation.lifts import outcomes
from darwo.project import Project
from darwo.ranking.decision import SOURCES, Source
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Goal, Model, Prices, Rule, WeightOnly
from darwo.ranking.slate_options import slate_options
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.report.ranks import ranks_at
from darwo.settings.schema import Settings
from darwo.tables.log import open_log
from darwo.tables.sources import shown
from darwo.training.problem import placement_of

_UNTRAINED_BUDGET = 0.1


class Item(Struct):
    item_id: str
    ptr_rank: int
    price: float
    ptr: float
    ad_rate: float


class Slate(Struct):
    """Money is in the common currency."""

    slate: list[str]
    min_weight: float
    max_weight: float
    bonus: float
    kl: float
    within_budget: bool
    ad_revenue: float
    purchases: float
    total_revenue: float
    value: float
    chosen: bool = False
    current: bool = False
    """Whether the current weight gives it."""


class Explanation(Struct):
    impression_id: str
    policy: str
    candidates: int
    filtered_out: int
    weight: float
    bonus: float
    source: Source
    proposal: float | None
    """The regressor's weight, before it was clipped and checked."""
    kl_budget: float
    prices: Prices
    slates: list[Slate]
    """In order of weight. A chosen slate that no range of weights gives comes last."""
    items: list[Item]
    """Those in any of the slates."""

    @property
    def chosen(self) -> Slate:
        return next(slate for slate in self.slates if slate.chosen)


def find_model(project: Project, wanted: str | None) -> tuple[Model, str | None]:
    """The model and its version: by default the champion, the challenger, or the paper's search."""
    registry, settings = Registry(project), project.settings
    if wanted is None:
        aliases = registry.aliases()
        wanted = aliases.get(CHAMPION) or aliases.get(CHALLENGER)
    if wanted is not None:
        version = registry.resolve(wanted)
        return registry.load(version), version
    untrained = Model(
        policy="greedy",
        placement=placement_of(settings),
        goal=Goal(),
        rule=Rule(_UNTRAINED_BUDGET if settings.kl_budget is None else settings.kl_budget),
        weight_only=WeightOnly(settings.current_weight),
        quality_thresholds=settings.quality_thresholds,
    )
    return untrained, None


def find_impression(source: str, impression_id: str, settings: Settings) -> Impressions:
    with open_log(source, settings) as log:
        parts = list(log.map(partial(_matching, impression_id), "Finding the impression"))
    for found, _ in parts:
        if len(found):
            return found
    raise InputError(
        f"{shown(source)} has no impression {impression_id!r}. "
        f"Give an impression_id as the log has it, such as {parts[0][1]!r}."
    )


def explain(model: Model, impression: Impressions) -> Explanation:
    decided = outcomes(model, impression.sorted_by_item())
    kept, rule = decided.impressions, model.rule
    weight, bonus, proposal = decided.weight[0], decided.bonus[0], decided.proposal[0]
    items_at = partial(_items_at, kept, model)

    options = slate_options(kept, model.placement)
    rows = zip(
        options.weight, options.start, options.end, options.kl, options.earnings, strict=True
    )
    slates = [_slate(rule, items_at(at, 0), start, end, 0, *rest) for at, start, end, *rest in rows]
    picked = items_at(weight, bonus)
    if picked not in [slate.slate for slate in slates]:
        slates.append(
            _slate(rule, picked, weight, weight, bonus, decided.kl[0], decided.earnings[0])
        )
    today = items_at(model.placement.current_weight, 0)
    for slate in slates:
        slate.chosen, slate.current = slate.slate == picked, slate.slate == today
    return Explanation(
        impression_id=impression.impression_id[0].as_py(),
        policy=model.policy,
        candidates=len(impression.ptr),
        filtered_out=len(impression.ptr) - len(kept.ptr),
        weight=float(weight),
        bonus=float(bonus),
        source=SOURCES[decided.source[0]],
        proposal=None if np.isnan(proposal) else float(proposal),
        kl_budget=rule.kl_budget,
        prices=rule.prices,
        slates=slates,
        items=_items(kept, {item for slate in slates for item in slate.slate}),
    )


def _matching(impression_id: str, part: Impressions) -> tuple[Impressions, str]:
    """The impression if it is in this part, and an example of the part's ids."""
    found = np.flatnonzero(pc.equal(part.impression_id, impression_id))
    return part.take(found), part.impression_id[0].as_py()


def _items_at(impression: Impressions, model: Model, weight: float, bonus: float) -> list[str]:
    rank = ranks_at(impression, model.placement, np.array([weight]), np.array([bonus]))
    rows = np.argsort(rank)[: len(model.placement.slot_weights)]
    return list(impression.item_id.take(rows).to_pylist())


def _slate(
    rule: Rule, items: list[str], start: float, end: float, bonus: float, kl: float, earned: Floats
) -> Slate:
    ad_revenue, purchases, organic = earned.tolist()
    return Slate(
        slate=items,
        min_weight=float(start),
        max_weight=float(end),
        bonus=float(bonus),
        kl=float(kl),
        within_budget=bool(kl <= rule.kl_budget),
        ad_revenue=ad_revenue,
        purchases=purchases,
        total_revenue=ad_revenue + organic,
        value=ad_revenue + rule.prices.purchase * purchases + rule.prices.organic * organic,
    )


def _items(impression: Impressions, wanted: set[str]) -> list[Item]:
    ids = impression.item_id.to_pylist()
    numbers = np.column_stack([impression.price, impression.ptr, impression.ad_rate])
    by_ptr = enumerate(np.argsort(-impression.ptr, kind="stable"), start=1)
    return [
        Item(ids[row], rank, *numbers[row].tolist()) for rank, row in by_ptr if ids[row] in wanted
    ]

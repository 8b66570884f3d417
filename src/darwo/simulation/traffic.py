"""Seeded traffic for a made-up market. Another seed gives other shoppers in the same market."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from scipy.special import expit

from darwo.ranking.batch import batch_of
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions, offsets_of, places
from darwo.ranking.measures import PURCHASES
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate_options import slot_earnings
from darwo.simulation.markets import MARKETS, WEEKS, Catalogue
from darwo.simulation.scenarios import SHIFTS, Scenario, chosen

FEATURES = ("similarity", "sales", "price_ratio", "shopper_activity")
"""Columns from which a purchase model can be learned."""

_CHUNK = 2_000
_START = int(datetime(2026, 1, 5, tzinfo=UTC).timestamp())
_DAY = 86_400
_HIGHEST_PTR = 0.35
_IN_STOCK = 0.9
_DAILY_DRIFT = 0.01
"""The share of a recall set that gives way to other listings each day."""

_MARKETPLACES = pa.array(["US", "UK", "DE", "AU"])
_TRAFFIC_SHARE = np.array([0.5, 0.22, 0.18, 0.1])
_PRICE_LEVEL = np.array([1.0, 0.9, 1.05, 1.2])
_PRICE_SENSITIVITY = np.array([1.5, 1.6, 1.9, 1.3])
_BASE_LOG_ODDS = np.array([-4.0, -3.9, -4.1, -4.3])


def simulate(
    impressions: int,
    seed: int = 0,
    market: str = "general",
    *,
    features: bool = False,
    scenario: Scenario | None = None,
) -> Iterator[pa.Table]:
    """An impression log as a team has it, in order of time, in chunks of whole impressions.

    Today's slate has positions, and only its ads are ever bought.
    """
    scenario, first = scenario or Scenario(), 0
    today, names = scenario.today, pa.array(list(scenario.today.strips) or [""])
    decider = Decider(replace(today, quality_thresholds={}))
    for table, owner, luck in _traffic(impressions, seed, market, features):
        offsets = offsets_of(np.bincount(owner))
        placement = names.take((first + np.arange(len(offsets) - 1)) % len(names))
        first += len(placement)
        log = SHIFTS[scenario.shift](_as_impressions(table, offsets, placement))
        slates = decider.decide_many(log).slate
        sold = slot_earnings(batch_of(today, scenario.in_truth(log)), slates)[..., PURCHASES.column]
        position, chance = np.zeros(len(table), np.int32), np.zeros(len(table))
        position[slates[slates >= 0]] = np.nonzero(slates >= 0)[1] + 1
        chance[slates[slates >= 0]] = sold[slates >= 0]
        yield pa.table(
            dict(zip(table.column_names, table.columns, strict=True))
            | ({"placement": placement.take(owner)} if today.strips else {})
            | {"price": log.price, "ad_rate": log.ad_rate}
            | {"position": pa.array(position, mask=position == 0)}
            | {"purchased": (luck < chance).astype(np.int8)}
        )


def _as_impressions(table: pa.Table, offsets: Ints, placement: pa.Array) -> Impressions:
    context = ("impression_id", "marketplace", "category", "seed_item_id")
    return Impressions(
        offsets,
        placement=placement,
        item_id=table["item_id"].combine_chunks(),
        **{name: table[name].combine_chunks().take(offsets[:-1]) for name in context},
        **{name: table[name].to_numpy() for name in ("price", "ptr", "ad_rate")},
    )


def simulate_exploration(
    impressions: int, slot_weights: Sequence[float], seed: int = 0, market: str = "general"
) -> Iterator[pa.Table]:
    """The ads shown when the best by ptr are shuffled, with their `position` and `clicked`."""
    seen = np.divide(slot_weights, max(slot_weights))
    rng = np.random.default_rng([seed, 1])
    for table, owner, _ in _traffic(impressions, seed, market, features=False):
        ptr = table["ptr"].to_numpy()
        shown = np.lexsort((-ptr, owner))[places(owner) < len(seen)]
        shown = shown[np.lexsort((rng.random(len(shown)), owner[shown]))]
        slot = places(owner[shown])
        clicked = rng.random(len(shown)) < seen[slot] * np.sqrt(ptr[shown])
        yield (
            table.take(shown)
            .append_column("position", pa.array(slot + 1))
            .append_column("clicked", pa.array(clicked.astype(np.int8)))
        )


def _traffic(
    impressions: int, seed: int, market: str, features: bool
) -> Iterator[tuple[pa.Table, Ints, Floats]]:
    """Chunks of rows. Each row has the index of its impression, and a draw for its purchase."""
    chosen("market", market, MARKETS)
    catalogue = Catalogue.of(MARKETS[market])
    for first in range(0, impressions, _CHUNK):
        rng = np.random.default_rng([seed, 0, first])
        numbers = np.arange(first, min(first + _CHUNK, impressions))
        days = _arrival_days((numbers + rng.random(len(numbers))) / impressions)
        ids = pa.array([f"s{seed}-{number}" for number in numbers])
        yield _impressions(catalogue, ids, days, features, rng)


def _arrival_days(progress: Floats) -> Floats:
    """Evenly spread arrivals, bunched into a daily peak without changing their order."""
    days = progress * WEEKS * 7
    return days + 0.6 * np.sin(2 * np.pi * days) / (2 * np.pi)


def _impressions(
    catalogue: Catalogue, ids: pa.Array, days: Floats, features: bool, rng: np.random.Generator
) -> tuple[pa.Table, Ints, Floats]:
    seeds = np.searchsorted(catalogue.views[:-1], rng.random(len(days)))
    place = rng.choice(len(_MARKETPLACES), len(days), p=_TRAFFIC_SHARE)
    intent = rng.normal(0, 0.5, len(days))
    sensitivity = _PRICE_SENSITIVITY[place] * rng.lognormal(0, 0.3, len(days))
    level = _BASE_LOG_ODDS[place] + catalogue.demand[seeds] + intent

    owner, item, similarity = _recall(catalogue, seeds, days, rng)
    listing = (days // 7).astype(np.int64)[owner] * len(catalogue.appeal) + item
    appeal, premium = catalogue.appeal[item], catalogue.premium.take(listing)
    relevance = 1.5 * similarity + appeal + rng.normal(0, 0.3, len(item))
    ptr = (_HIGHEST_PTR * expit(level[owner] + relevance - sensitivity[owner] * premium)).round(6)
    seconds = _START + (days * _DAY).astype(np.int64)
    columns = {
        "impression_id": ids.take(owner),
        "timestamp": pa.array(seconds[owner] * 1_000_000, pa.timestamp("us", "UTC")),
        "marketplace": _MARKETPLACES.take(place[owner]),
        "category": catalogue.category.take(seeds).take(owner),
        "seed_item_id": catalogue.item_id.take(seeds).take(owner),
        "item_id": catalogue.item_id.take(item),
        "price": (catalogue.price.take(listing) * _PRICE_LEVEL[place][owner]).round(2),
        "ptr": ptr,
        "ad_rate": catalogue.ad_rate.take(listing),
        "quality": expit(relevance - 0.6).round(3),
    }
    luck = rng.random(len(item))
    if features:
        sales = rng.poisson(20 * np.exp(appeal))
        activity = rng.poisson(8 * np.exp(intent))[owner]
        values = (similarity.round(3), sales, np.exp(premium).round(3), activity)
        columns.update(zip(FEATURES, values, strict=True))
    return pa.table(columns), owner, luck


def _recall(
    catalogue: Catalogue, seeds: Ints, days: Floats, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """Each candidate's impression, item and likeness to the seed, from 0 to 1."""
    start, ring = catalogue.ring_start[seeds], catalogue.ring_size[seeds]
    window = np.ceil(catalogue.depth[seeds] / _IN_STOCK).astype(np.int64).clip(1, ring // 2)
    first = seeds - start + 1 + (window * _DAILY_DRIFT * days).astype(np.int64)
    owner = np.repeat(np.arange(len(seeds)), window)
    step = places(owner)
    in_stock = (rng.random(len(step)) < _IN_STOCK) | (step == 0)
    owner, step = owner[in_stock], step[in_stock]
    item = start[owner] + (first[owner] + step) % ring[owner]
    return owner, item, 1 - np.sqrt(step / window[owner])

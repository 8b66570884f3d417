"""Made-up marketplaces, and the catalogue of listings that each one keeps from log to log."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from darwo.ranking.model import Floats, Ints

WEEKS = 6
_REPRICING_SHARE = 0.1
"""The share of sellers who change their ad rate in a week."""


@dataclass(frozen=True)
class Market:
    """Each spread is the standard deviation of a logarithm."""

    categories: int = 40
    recall: float = 150
    """The mean number of candidates in an impression."""
    depth_spread: float = 0.7
    price_spread: float = 0.45
    """Within a category."""
    ad_rate: float = 0.06
    """The median."""
    ad_rate_spread: float = 0.5
    popularity: float = 0.9
    """The Zipf exponent of seed items."""


MARKETS = {
    "general": Market(),
    "commodity": Market(12, recall=300, depth_spread=0.3, price_spread=0.15, popularity=1.05),
    "long-tail": Market(400, recall=25, depth_spread=0.8, price_spread=0.9, popularity=0.7),
    "high-rates": Market(25, recall=100, ad_rate=0.12, ad_rate_spread=0.75),
}


@dataclass(frozen=True)
class Catalogue:
    """A category's listings stand in a ring, where neighbours are alike and recall each other."""

    item_id: pa.Array
    category: pa.Array
    ring_start: Ints
    ring_size: Ints
    depth: Floats
    """How many candidates the item recalls as a seed, on average."""
    views: Floats
    """The cumulative share of impressions that have the item as their seed."""
    demand: Floats
    """What the item adds, as a seed, to each candidate's log odds of selling."""
    appeal: Floats
    """What the item adds to its own log odds of selling."""
    ad_rate: Floats
    """By week and item, as are the next two."""
    price: Floats
    premium: Floats
    """The logarithm of the price over the category's going price."""

    @classmethod
    def of(cls, market: Market) -> Self:
        rng = np.random.default_rng(0)
        depths = rng.lognormal(0, market.depth_spread, market.categories)
        rings = np.ceil(12 * market.recall * depths / depths.mean()).astype(np.int64)
        ring = np.repeat(np.arange(market.categories), rings)
        items = len(ring)

        views = (rng.permutation(items) + 10.0) ** -market.popularity
        depth = depths[ring] * rng.lognormal(0, 0.35, items)
        going_price = rng.lognormal(np.log(30), 0.6, market.categories)[ring]
        worth = rng.normal(0, market.price_spread, items)
        ad_rate = _weekly_ad_rates(market, items, rng)
        passed_on = rng.uniform(0.3, 1, items)
        premium = worth - np.log1p(-passed_on * ad_rate)
        return cls(
            item_id=pa.array([str(100_000 + number) for number in rng.permutation(items)]),
            category=pa.array([f"category-{number + 1}" for number in ring]),
            ring_start=(np.cumsum(rings) - rings)[ring],
            ring_size=rings[ring],
            depth=depth * market.recall / np.average(depth, weights=views),
            views=np.cumsum(views) / views.sum(),
            demand=rng.normal(0, 0.3, market.categories)[ring] + rng.normal(0, 0.3, items),
            # A dearer item is partly a better one. What is added for the ad fee buys nothing.
            appeal=rng.normal(0, 0.45, items) + 0.7 * worth,
            ad_rate=ad_rate,
            price=going_price * np.exp(premium),
            premium=premium,
        )


def _weekly_ad_rates(market: Market, items: int, rng: np.random.Generator) -> Floats:
    rates = rng.lognormal(np.log(market.ad_rate), market.ad_rate_spread, (WEEKS, items))
    for week in range(1, WEEKS):
        kept = rng.random(items) > _REPRICING_SHARE
        rates[week, kept] = rates[week - 1, kept]
    return rates.clip(0.01, 0.5).round(3)

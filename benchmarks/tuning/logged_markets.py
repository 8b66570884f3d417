"""Markets of single ads, which give both the truth of an A/B test and an imperfect log.

The truth is found by brute force on a large population of queries, without darwo's ranking code.
The log is a small, separate sample, whose ptr is a noisy and distorted view of the chance of a
click. Each marketplace has its own threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.tuning.problems import HIGH, LOW, SCORES, Array, Problem, build

POPULATION, LOGGED = 12_000, 4_000  # queries
MARKETPLACES = ("US", "UK", "DE")
GRID = np.linspace(LOW, HIGH, 81)

Rng = np.random.Generator
Curves = Callable[[Rng], tuple[Array, Array]]
"""The density of quality scores, and the click propensity at each."""
Distortion = Callable[[Rng], Callable[[Array, Array], Array]]
"""Draws a function from an ad's chance of a click and its quality to its ptr, before noise."""


@dataclass(frozen=True)
class Family:
    curves: Curves
    distortion: Distortion
    dims: int = 1
    drift: float = 0.1
    """The sd of the logarithm of the log's supply of ads over the test's."""
    logged_curves: Curves | None = None
    """Where the log comes from another market altogether."""


@dataclass(frozen=True)
class Segment:
    density: Array
    click: Array
    supply: float
    ptr_of: Callable[[Array, Array], Array]
    ptr_noise: float
    by_ptr: bool
    """Whether slots are won by ptr times price, or by a bid that ignores ptr."""

    def ads(self, queries: int, rng: Rng) -> pd.DataFrame:
        query = np.repeat(np.arange(queries), rng.poisson(self.supply, queries))
        quality = np.interp(
            rng.random(len(query)), self.density.cumsum() / self.density.sum(), SCORES
        )
        click = np.interp(quality, SCORES, self.click) * rng.lognormal(0, 0.25, len(query))
        ptr = self.ptr_of(click, quality) * rng.lognormal(0, self.ptr_noise, len(query))
        ptr = ptr.clip(1e-5, 0.9)
        price = rng.lognormal(3, 0.7, len(query)) * (1 if self.by_ptr else ptr.mean() / ptr)
        columns = {"query": query, "quality": quality, "click": click, "ptr": ptr, "price": price}
        return pd.DataFrame(columns)


@dataclass(frozen=True)
class LoggedProblem:
    problem: Problem
    names: tuple[str, ...]
    log: pd.DataFrame
    slots: int


def pose(family: Family, noise: str, rng: Rng) -> LoggedProblem:
    slots, position_bias, by_ptr = int(rng.integers(3, 7)), rng.random() < 0.5, rng.random() < 0.5
    seen = 1 / np.log2(np.arange(slots) + 2) if position_bias else np.ones(slots)
    ptr_of, ptr_noise = family.distortion(rng), rng.uniform(0.15, 0.5)
    segments = [
        Segment(*family.curves(rng), rng.uniform(3, 8), ptr_of, ptr_noise, by_ptr)
        for _ in range(family.dims)
    ]
    totals = iter([_per_query(segment.ads(POPULATION, rng), seen) for segment in segments])
    traffic = rng.dirichlet(np.full(family.dims, 5.0))
    problem = build(lambda _: next(totals), family.dims, noise, rng, traffic)
    if min(problem.tolerance, problem.best_scale) <= 0.05:
        return pose(family, noise, rng)

    names = MARKETPLACES[: family.dims] if family.dims > 1 else ("quality",)
    parts = []
    for marketplace, segment, share in zip(MARKETPLACES, segments, traffic, strict=False):
        logged = replace(segment, supply=segment.supply * rng.lognormal(0, family.drift))
        if family.logged_curves:
            density, click = family.logged_curves(rng)
            logged = replace(logged, density=density, click=click)
        ads = logged.ads(round(LOGGED * share), rng)
        ids = marketplace + ads["query"].astype(str)
        parts.append(ads.assign(impression_id=ids, marketplace=marketplace))
    log = pd.concat(parts, ignore_index=True).drop(columns=["query", "click"])
    return LoggedProblem(problem, names, log.assign(item_id=log.index, ad_rate=0.05), slots)


def _per_query(ads: pd.DataFrame, seen: Array) -> tuple[Array, Array]:
    """Ads shown and clicks, at each of SCORES as the threshold."""
    ranked = ads.iloc[np.lexsort((-ads.ptr * ads.price, ads["query"]))]
    query, quality, click = (ranked[name].to_numpy() for name in ("query", "quality", "click"))
    first, by_slot = np.searchsorted(query, query), np.append(seen, 0)
    totals = []
    for threshold in GRID:
        passes = quality >= threshold
        before = passes.cumsum() - passes
        exposure = passes * by_slot[np.minimum(before - before[first], len(seen))]
        totals.append([np.count_nonzero(exposure), exposure @ click])
    shown, clicks = (np.interp(SCORES, GRID, total) for total in np.transpose(totals))
    return shown / POPULATION, clicks / POPULATION

"""Shapes that the tuner was not developed on. Keep it so: never tune on them."""

import numpy as np
from scipy.special import expit

from benchmarks.tuning.posing import Shape, Totals, above, along, fill, separate
from benchmarks.tuning.problems import SCORES, Array, bell, population, serve


def hidden_gems(rng: np.random.Generator) -> tuple[Array, Array]:
    """The ads just under the control click better than those above, so CTR rises at first."""
    density, click = population(rng)
    gems = bell(rng.uniform(0.42, 0.5), rng.uniform(0.03, 0.06))
    return density + 0.6, click * (1 + rng.uniform(0.4, 0.9) * gems)


def tiers(rng: np.random.Generator) -> tuple[Array, Array]:
    """Sellers fall into three tiers, each of which clicks worse than the last."""
    edges, drops = rng.uniform(0.25, 0.52, (2, 1)), rng.uniform(0.15, 0.5, (2, 1))
    click = 0.04 * np.prod(1 - drops * expit((edges - SCORES) / 0.006), axis=0)
    return population(rng)[0] + 0.3, click


def long_tail(rng: np.random.Generator) -> tuple[Array, Array]:
    """Most ads have low scores, so that both lifts accelerate."""
    return np.exp(-rng.uniform(3, 8) * SCORES), population(rng)[1]


def _shared_slots(dims: int, rng: np.random.Generator) -> Totals:
    """Each kind of ad has its own filter, and all kinds compete for the same slots."""
    kinds = [population(rng) for _ in range(dims)]
    supply, appeal = (
        rng.uniform(3, 9) * rng.dirichlet(np.full(dims, 4)),
        rng.uniform(0.8, 1.2, dims),
    )
    slots = rng.integers(2, 6)

    def totals(x: Array) -> tuple[Array, Array]:
        eligible = clicks = 0.0
        for t, (density, click), many, good in zip(x.T, kinds, supply, appeal, strict=True):
            eligible = eligible + many * along(t, above(density)) / density.sum()
            clicks = clicks + many * good * along(t, above(density * click)) / density.sum()
        ads = fill(eligible, slots)
        return ads, ads * clicks / eligible

    return totals


def _correlated_scores(dims: int, rng: np.random.Generator) -> Totals:
    """Every filter scores the same hidden quality, so the strictest one does most of the work."""
    quality = np.linspace(0, 1, 60)
    density, click = (along(quality, curve) for curve in population(rng))
    blur, bias = rng.uniform(0.02, 0.08, (dims, 1)), rng.normal(0, 0.04, (dims, 1))
    supply, slots = rng.uniform(4, 9), rng.integers(3, 7)

    def totals(x: Array) -> tuple[Array, Array]:
        passing = density * expit((quality + bias - x[..., None]) / blur).prod(axis=1)
        ads = fill(supply * passing.sum(axis=1) / density.sum(), slots)
        return ads, ads * (passing @ click) / passing.sum(axis=1)

    return totals


def _spam_corner(dims: int, rng: np.random.Generator) -> Totals:
    """Spam gets in only when every filter is loose."""
    clean = separate(lambda r: serve(*population(r), r))(dims, rng)
    edges, flood = rng.uniform(0.32, 0.46, dims), rng.uniform(0.04, 0.15)

    def totals(x: Array) -> tuple[Array, Array]:
        ads, clicks = clean(x)
        return ads * (1 + flood * expit((edges - x) / 0.02).prod(axis=1)), clicks

    return totals


def _fatigue(dims: int, rng: np.random.Generator) -> Totals:
    """Past some total load of ads, users click less on all of them."""
    fresh = separate(lambda r: serve(*population(r), r))(dims, rng)
    onset, strength = fresh(np.full((1, dims), rng.uniform(0.35, 0.5)))[0], rng.uniform(0.3, 1.2)

    def totals(x: Array) -> tuple[Array, Array]:
        ads, clicks = fresh(x)
        return ads, clicks * np.exp(-strength * np.maximum(ads / onset - 1, 0))

    return totals


SHAPES = {
    "hidden gems": Shape(separate(lambda r: serve(*hidden_gems(r), r)), controls=(0.5, 0.6)),
    "tiers": Shape(separate(lambda r: serve(*tiers(r), r))),
    "long tail": Shape(separate(lambda r: serve(*long_tail(r), r))),
    "correlated scores": Shape(_correlated_scores, 2),
    "spam corner": Shape(_spam_corner, 2),
    "shared slots": Shape(_shared_slots, 3),
    "fatigue": Shape(_fatigue, 4),
}

"""Shapes that the tuner's priors were developed on, beside the standard problems."""

import numpy as np

from benchmarks.tuning.posing import Shape, Totals, above, along, fill, separate
from benchmarks.tuning.problems import SCORES, Array, bell, population, serve


def _plain(rng: np.random.Generator) -> tuple[Array, Array]:
    return serve(*population(rng), rng)


def _wavy(rng: np.random.Generator) -> tuple[Array, Array]:
    """The score is badly calibrated, so that CTR falls and rises in turn."""
    density, click = population(rng)
    wave = np.sin(2 * np.pi * (SCORES / rng.uniform(0.12, 0.3) + rng.random()))
    return serve(density + 0.5, click * (1 + rng.uniform(0.3, 0.7) * wave), rng)


def _lumpy(rng: np.random.Generator) -> tuple[Array, Array]:
    """Scores come in clumps, so that both lifts are staircases."""
    density, click = population(rng)
    clumps = sum(bell(rng.uniform(0.2, 0.6), rng.uniform(0.004, 0.03)) for _ in range(4))
    return serve(density * (0.2 + 3 * clumps), click, rng)


def _front_loaded(rng: np.random.Generator) -> tuple[Array, Array]:
    """The worst ads sit just under the control, and the later ones cost little."""
    density, click = population(rng)
    poor = bell(rng.uniform(0.42, 0.5), rng.uniform(0.04, 0.08))
    return serve(density + 0.7, (0.035 + 0.15 * click) * (1 - 0.5 * poor), rng)


def _in_series(dims: int, rng: np.random.Generator) -> Totals:
    """An ad must pass every filter."""
    filters = [population(rng) for _ in range(dims)]
    supply, slots = rng.uniform(4, 12), rng.integers(3, 7)

    def totals(x: Array) -> tuple[Array, Array]:
        eligible, ctr = supply, 1.0
        for t, (density, click) in zip(x.T, filters, strict=True):
            eligible = eligible * along(t, above(density)) / density.sum()
            ctr = ctr * along(t, above(density * click)) / along(t, above(density))
        ads = fill(eligible, slots)
        return ads, ads * ctr

    return totals


def _compounding(dims: int, rng: np.random.Generator) -> Totals:
    """Loosening two filters together costs more CTR than the sum of each alone."""
    plain, strength = separate(_plain)(dims, rng), rng.uniform(0.05, 0.3)

    def totals(x: Array) -> tuple[Array, Array]:
        ads, clicks = plain(x)
        first, second = ((0.6 - x[:, :2]) / 0.4).T
        return ads, clicks * (1 - strength * first * second)

    return totals


SHAPES = {
    "wavy": Shape(separate(_wavy)),
    "lumpy": Shape(separate(_lumpy)),
    "front-loaded": Shape(separate(_front_loaded), controls=(0.52, 0.6)),
    "cap": Shape(separate(_plain), mirrored=True),
    "wavy pair": Shape(separate(_wavy), 2),
    "in series": Shape(_in_series, 2),
    "compounding": Shape(_compounding, 3),
    "five markets": Shape(separate(_plain), 5, controls=(0.38, 0.6)),
}

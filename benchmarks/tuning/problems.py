"""Seeded A/B problems with known truth: maximise scale lift subject to CTR lift >= -tolerance.

Each query draws a Poisson number of candidate ads, each with a quality score and a click
propensity. Ads scoring below the threshold are dropped; the rest compete for limited slots.
Lifts are in percent against the control threshold. There is one threshold per segment.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

Array = NDArray[np.float64]
Segment = Callable[[np.random.Generator], tuple[Array, Array]]  # ads, clicks per query on SCORES

SCORES = np.linspace(0.0, 1.0, 1001)
LOW, HIGH = 0.2, 0.6
NOISE = {"low": 0.1, "medium": 0.25, "high": 0.6}  # standard error of CTR lift / tolerance
OVERSHOOT_COST = 2.0
FAMILIES = ("smooth", "rebound", "cliff", "plateau", "segments")


class Observation(NamedTuple):
    scale: float
    scale_se: float
    ctr: float
    ctr_se: float


@dataclass(frozen=True)
class Problem:
    bounds: Array  # (dims, 2)
    control: Array
    tolerance: float
    ctr_se: float
    truth: Callable[[ArrayLike], tuple[Array, Array]]  # for scoring only: scale lift, CTR lift
    best_x: Array
    best_scale: float

    def observe_round(self, xs: ArrayLike, rng: np.random.Generator) -> list[Observation]:
        """Measure arms against one control group, which supplies half of each arm's variance."""
        lifts = np.column_stack(self.truth(np.reshape(xs, (-1, len(self.control)))))
        se = self.ctr_se * np.array([0.5, 1.0])
        lifts += se * (rng.normal(size=lifts.shape) - rng.normal(size=2)) / np.sqrt(2)
        return [Observation(s, float(se[0]), c, self.ctr_se) for s, c in lifts.tolist()]

    def overshoot(self, x: ArrayLike) -> float:
        """True CTR loss beyond the tolerance, as a share of it; 0 when x is feasible."""
        return max(0.0, -self.truth(x)[1].item() / self.tolerance - 1)

    def regret(self, x: ArrayLike) -> float:
        """Share of the best feasible scale lift missed, plus twice the overshoot; at most 1."""
        missed = max(0.0, 1 - self.truth(x)[0].item() / self.best_scale)
        return min(1.0, missed + OVERSHOOT_COST * self.overshoot(x))


def bell(centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((SCORES - centre) / width) ** 2)


def population(rng: np.random.Generator) -> tuple[Array, Array]:
    """Density of quality scores, and the click propensity at each score."""
    density = stats.beta.pdf(SCORES, rng.uniform(2, 5), rng.uniform(1.5, 3))
    return density, 0.02 + 0.03 * SCORES ** rng.uniform(0.7, 2)


def serve(density: Array, click: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Ads and clicks per query at each threshold, with slots won on bid regardless of score."""
    passing = np.cumsum(density[::-1])[::-1] + 1e-12
    ctr = np.cumsum((density * click)[::-1])[::-1] / passing
    eligible = rng.uniform(3, 8) * passing / passing[0]
    ads = stats.poisson.sf(np.arange(rng.integers(3, 7))[:, None], eligible).sum(axis=0)
    return ads, ads * ctr


def shaped(shape: str, rng: np.random.Generator) -> tuple[Array, Array]:
    """A population with the quirk of one family."""
    density, click = population(rng)
    if shape == "rebound":  # under-scored new ads click well: CTR dips, recovers, falls again
        density, new = density + 0.7, rng.uniform(1.5, 2.5) * bell(rng.uniform(0.36, 0.44), 0.02)
        click = (density * click + new * rng.uniform(0.06, 0.075)) / (density + new)
        density = density + new
    elif shape == "cliff":  # CTR is nearly flat until the filter lets spam in
        clean = special.expit((SCORES - rng.uniform(0.28, 0.45)) / 0.004)
        density, click = density + 0.5 * (1 - clean), (0.04 + 0.005 * SCORES) * (0.2 + 0.8 * clean)
    elif shape == "plateau":  # a band of scores that almost no ad has
        gap = np.abs(SCORES - rng.uniform(0.32, 0.44)) < rng.uniform(0.04, 0.07)
        density = (density + 0.5) * np.where(gap, 0.02, 1.0)
    elif shape == "segments":  # segments differ in how well their ads click
        click = click * rng.uniform(0.85, 1.15)
    return density, click


def build(
    segment: Segment, dims: int, noise: str, rng: np.random.Generator, traffic: Array | None = None
) -> Problem:
    """Pool the segments' traffic, draw a control and a tolerance, and find the optimum."""
    curves = [segment(rng) for _ in range(dims)]
    if traffic is None:
        traffic = rng.dirichlet(np.full(dims, 5.0))
    control = np.full(dims, rng.uniform(0.5, 0.56))

    def totals(x: ArrayLike) -> Array:
        columns = np.reshape(x, (-1, dims)).T
        parts = [
            [np.interp(t, SCORES, c) for c in pair] for t, pair in zip(columns, curves, strict=True)
        ]
        return np.tensordot(traffic, np.array(parts), 1)

    def truth(x: ArrayLike) -> tuple[Array, Array]:
        ads, clicks = totals(x) / totals(control)
        return 100 * (ads - 1), 100 * (clicks / ads - 1)

    axis = np.linspace(LOW, HIGH, {1: 4001, 2: 401, 3: 81}[dims])
    grid = np.stack(np.meshgrid(*[axis] * dims), axis=-1).reshape(-1, dims)
    scale, ctr = truth(grid)
    tolerance = float(-ctr.min() * rng.uniform(0.2, 0.75))
    best = int(np.argmax(np.where(ctr >= -tolerance, scale, -np.inf)))
    bounds = np.tile([LOW, HIGH], (dims, 1))
    ctr_se = NOISE[noise] * tolerance
    return Problem(bounds, control, tolerance, ctr_se, truth, grid[best], float(scale[best]))


def make_problem(
    seed: int, dims: int = 1, family: str = "smooth", noise: str = "medium"
) -> Problem:
    """Any family takes 1 to 3 dims; "segments" is meant for 2 or 3. Noise leaves truth alone."""
    if family not in FAMILIES or dims not in (1, 2, 3) or noise not in NOISE:
        raise ValueError(f"expected family in {FAMILIES}, dims in 1..3, noise in {tuple(NOISE)}")
    rng = np.random.default_rng([seed, dims, FAMILIES.index(family)])
    return build(lambda r: serve(*shaped(family, r), r), dims, noise, rng)

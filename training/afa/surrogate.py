"""The default surrogate: a mixture of Gaussian processes, held as a set of plausible worlds.

Each sketch from the prior is the mean of one process. The evidence weighs the processes, and the
worlds are exact posterior draws from the ones it favours. Scale comes first, as it is measured
best. The other lifts are then sketched as a cost for each ad gained.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from darwo.training.afa import priors
from darwo.training.afa.priors import CELLS, WAVES, Sketches
from darwo.training.afa.results import METRICS, ArmResult
from darwo.training.afa.space import Array, Space

WORLDS = 1000
FREE_FEATURES = 96
SHARED_CONTROL = 0.5  # the share of an arm's variance that comes from a control group of its size

Lifts = dict[str, Array]  # for each metric, (worlds, points)


@dataclass(frozen=True)
class Measurements:
    points: Array
    lifts: Array
    errors: Array
    rounds: NDArray[np.int64]

    @classmethod
    def of(cls, metric: str, rounds: Sequence[Sequence[ArmResult]], space: Space) -> "Measurements":
        numbered = [(number, arm) for number, arms in enumerate(rounds) for arm in arms]
        kept = [(number, arm) for number, arm in numbered if getattr(arm, metric) is not None]
        lifts, errors = np.reshape([arm.measured(metric) for _, arm in kept], (-1, 2)).T
        points = space.encode(arm.thresholds for _, arm in kept)
        return cls(points, lifts, errors, np.array([number for number, _ in kept]))

    @property
    def size(self) -> float:
        """The typical size of a measured lift, never 0."""
        return max(float(np.sqrt(np.mean(self.lifts**2 + self.errors**2))), 1e-9)

    @property
    def noise(self) -> Array:
        """The errors' covariance. The arms of a round share the error of its control group."""
        errors = np.hypot(self.errors, 1e-3 * self.size)
        correlation = SHARED_CONTROL * np.equal.outer(self.rounds, self.rounds)
        np.fill_diagonal(correlation, 1)
        return correlation * np.outer(errors, errors)


class Basis:
    """Features that are 0 at the control: a ramp for each cell, then random Fourier features."""

    def __init__(self, origin: Array, rng: np.random.Generator) -> None:
        self._origin = origin
        lengths = np.geomspace(0.25, 1.0, FREE_FEATURES) * np.sqrt(len(origin))
        self._frequencies = rng.normal(size=(len(origin), FREE_FEATURES)) / lengths
        self._frequencies *= np.sqrt(3 / rng.chisquare(3, FREE_FEATURES))  # as in Matérn 3/2
        self._phases = rng.uniform(0, 2 * np.pi, FREE_FEATURES)

    def ramps(self, points: Array) -> Array:
        def crossed(where: Array) -> Array:
            return np.clip(where[..., None] * CELLS - np.arange(CELLS), 0, 1)

        return crossed(points) - crossed(self._origin)

    def free(self, points: Array) -> Array:
        waves = np.cos((points - self._origin) @ self._frequencies + self._phases)
        return (waves - np.cos(self._phases)) * np.sqrt(2 / FREE_FEATURES)


@dataclass(frozen=True)
class Curves:
    """One metric in every world, as weights on the basis."""

    steps: Array
    free: Array

    def take(self, worlds: NDArray[np.int64]) -> "Curves":
        return Curves(self.steps[worlds], self.free[worlds])


class Surrogate:
    def __init__(
        self,
        space: Space,
        rounds: Sequence[Sequence[ArmResult]],
        limits: Mapping[str, float],
        rng: np.random.Generator,
    ) -> None:
        measured = {metric: Measurements.of(metric, rounds, space) for metric in METRICS}
        self.measured = {metric: data for metric, data in measured.items() if len(data.lifts)}
        self._basis = Basis(space.origin, rng)
        scale = self._fit_scale(space.origin, rng)
        ctr, survivors = self._fit_cost("ctr", scale, limits, rng)
        self._curves = {"scale": scale.take(survivors), "ctr": ctr}
        for metric in [metric for metric in self.measured if metric not in self._curves]:
            self._curves[metric], _ = self._fit_cost(metric, scale, limits, rng)

    def lifts(self, points: Array) -> Lifts:
        ramps = self._basis.ramps(points).reshape(len(points), -1)
        free = self._basis.free(points)
        return {
            metric: curves.steps.reshape(WORLDS, -1) @ ramps.T + curves.free @ free.T
            for metric, curves in self._curves.items()
        }

    def _fit_scale(self, origin: Array, rng: np.random.Generator) -> Curves:
        data = self.measured["scale"]
        sketches = priors.scale_sketches(origin, WORLDS, rng)
        # Nothing says how large a scale lift should be, so each sketch takes the data's size.
        reach = np.tensordot(sketches.steps, self._basis.ramps(data.points), ([1, 2], [1, 2]))
        sizes = data.size / np.sqrt(np.mean(reach**2, axis=1) + sketches.free**2 + 1e-4)
        free = np.zeros((WORLDS, FREE_FEATURES))
        return condition(sketches, free, sizes, data, self._basis, rng)[0]

    def _fit_cost(
        self, metric: str, scale: Curves, limits: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[Curves, NDArray[np.int64]]:
        data = self.measured[metric]
        sketches = priors.cost_sketches(scale.steps, rng)
        sizes = priors.cost_sizes(limits.get(metric) or data.size, WORLDS, rng)
        if metric == "revenue":  # more ads may as well raise it as lower it
            sizes *= rng.choice([-1, 1], WORLDS)
        # Ads that are gained through an interaction have their cost too.
        free = -scale.free / np.abs(scale.steps).sum(axis=(1, 2))[:, None]
        return condition(sketches, free, sizes, data, self._basis, rng)


def condition(
    sketches: Sketches,
    free_mean: Array,
    sizes: Array,
    data: Measurements,
    basis: Basis,
    rng: np.random.Generator,
) -> tuple[Curves, NDArray[np.int64]]:
    """Posterior draws, and the sketch that each came from."""
    steps, free_mean = sketches.steps * sizes[:, None, None], free_mean * sizes[:, None]
    free_sd, free = sketches.free * np.abs(sizes), basis.free(data.points)
    ramps = basis.ramps(data.points)
    draws, arms = len(steps), len(ramps)

    waved = np.einsum("ntc,cw->tcnw", ramps, WAVES).reshape(-1, CELLS, arms * WAVES.shape[1])
    bends = (steps.swapaxes(0, 1) @ waved).reshape(-1, draws, arms, WAVES.shape[1])
    bends = bends.transpose(1, 2, 0, 3)  # (draws, arms, thresholds, waves)
    sketched = bends[..., 0].sum(axis=2)
    bent = (bends * sketches.bend[:, None]).reshape(draws, arms, -1)
    features = np.dstack([sketched * sketches.level[:, None], bent])
    covariance = features @ features.swapaxes(1, 2) + data.noise
    covariance += free_sd[:, None, None] ** 2 * (free @ free.T)
    covariance += 1e-10 * covariance * np.eye(arms)
    residual = data.lifts - sketched - free_mean @ free.T

    factor = np.linalg.cholesky(covariance)
    misfit = np.square(_solve_lower(factor, residual)).sum(axis=1)
    evidence = -0.5 * misfit - np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1)
    kept = np.searchsorted(softmax(evidence).cumsum(), (np.arange(draws) + 0.5) / draws)

    # Matheron's rule: draw from the prior, then correct the draw by what it gets wrong.
    features, factor, free_sd = features[kept], factor[kept], free_sd[kept, None]
    weights = rng.normal(size=(draws, features.shape[2]))
    free_weights = free_sd * rng.normal(size=free_mean.shape)
    noise = rng.normal(size=(draws, arms)) @ np.linalg.cholesky(data.noise).T
    wrong = residual[kept] - np.matvec(features, weights) - free_weights @ free.T - noise
    upper_reversed = factor.swapaxes(1, 2)[:, ::-1, ::-1]
    pull = _solve_lower(upper_reversed, _solve_lower(factor, wrong)[:, ::-1])[:, ::-1]
    weights += np.vecmat(pull, features)
    free_weights += free_sd**2 * (pull @ free)

    bending = weights[:, 1:].reshape(sketches.bend.shape) * sketches.bend[kept]
    level = 1 + weights[:, 0] * sketches.level[kept]
    stretch = level[:, None, None] + np.tensordot(bending, WAVES.T, 1)
    return Curves(steps[kept] * stretch, free_mean[kept] + free_weights), kept


def _solve_lower(factors: Array, targets: Array) -> Array:
    """Forward substitution for a whole stack at once. SciPy would loop over it in Python."""
    solved = np.empty_like(targets)
    for row in range(targets.shape[1]):
        known = np.vecdot(factors[:, row, :row], solved[:, :row])
        solved[:, row] = (targets[:, row] - known) / factors[:, row, row]
    return solved

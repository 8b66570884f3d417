"""Posterior draws from a mixture of Gaussian processes, each of which has a sketch as its mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from darwo.training.afa.measurements import Measurements
from darwo.training.afa.priors import CELLS, WAVES, Sketches
from darwo.training.afa.space import Array

FREE_FEATURES = 96

Indices = NDArray[np.intp]


class Basis:
    """Features that are 0 at the control: a ramp for each cell, and random Fourier features."""

    def __init__(self, origin: Array, rng: np.random.Generator) -> None:
        self._origin = origin
        lengths = np.geomspace(0.25, 1.0, FREE_FEATURES) * np.sqrt(len(origin))
        self._frequencies = rng.normal(size=(len(origin), FREE_FEATURES)) / lengths
        self._frequencies *= np.sqrt(3 / rng.chisquare(3, FREE_FEATURES))  # as in Matérn 3/2
        self._phases = rng.uniform(0, 2 * np.pi, FREE_FEATURES)

    def ramps(self, points: Array) -> Array:
        """How much of each cell lies between the control and each point, with its sign."""

        def crossed(where: Array) -> Array:
            return np.clip(where[..., None] * CELLS - np.arange(CELLS), 0, 1)

        return crossed(points) - crossed(self._origin)

    def free(self, points: Array) -> Array:
        waves = np.cos((points - self._origin) @ self._frequencies + self._phases)
        features: Array = (waves - np.cos(self._phases)) * np.sqrt(2 / FREE_FEATURES)
        return features


@dataclass(frozen=True)
class BasisCurves:
    """Many versions of one metric, as weights on the basis."""

    steps: Array  # (curves, thresholds, cells)
    free: Array  # (curves, free features)

    def take(self, chosen: Indices) -> "BasisCurves":
        return BasisCurves(self.steps[chosen], self.free[chosen])


class Mixture:
    """The processes, weighed against the data. `sizes` takes each sketch to the metric's units."""

    def __init__(
        self, sketches: Sketches, free_mean: Array, sizes: Array, data: Measurements, basis: Basis
    ) -> None:
        self._sketches, self._noise = sketches, data.noise()
        self._means = BasisCurves(sketches.steps * sizes[:, None, None], free_mean * sizes[:, None])
        self._free_sd, self._drift = np.abs(sizes) * [sketches.free, sketches.drift]
        self._free = basis.free(data.points)

        waves = _waves_at(self._means.steps, basis.ramps(data.points))
        sketched = waves[..., 0].sum(axis=2)  # the first wave is flat
        bends = (waves * sketches.bend[:, None]).reshape(*sketched.shape, -1)
        self._features = np.dstack([sketches.level * sketched, bends])
        self._residuals = data.lifts - sketched - self._means.free @ self._free.T
        self._factors = np.asarray(np.linalg.cholesky(self._covariances()), dtype=float)

    def log_evidence(self) -> Array:
        misfit = np.square(_solve_lower(self._factors, self._residuals)).sum(axis=1)
        spread = np.log(self._factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        evidence: Array = -0.5 * misfit - spread
        return evidence

    def choose(self, count: int) -> Indices:
        """Processes, each repeated in proportion to its evidence."""
        shares = softmax(self.log_evidence())
        return np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)

    def draw(self, chosen: Indices, rng: np.random.Generator) -> BasisCurves:
        """Matheron's rule: draw from each prior, then correct the draw by what it gets wrong."""
        features, free_sd = self._features[chosen], self._free_sd[chosen, None]
        means, residuals = self._means.take(chosen), self._residuals[chosen]
        weights = rng.normal(size=(len(chosen), features.shape[2]))
        free = free_sd * rng.normal(size=means.free.shape)
        noise = rng.normal(size=residuals.shape) @ np.linalg.cholesky(self._noise).T
        noise += self._drift[chosen, None] * rng.normal(size=residuals.shape)

        wrong = residuals - np.matvec(features, weights) - free @ self._free.T - noise
        pull = _cholesky_solve(self._factors[chosen], wrong)
        weights += np.vecmat(pull, features)
        free += free_sd**2 * (pull @ self._free)

        bend = self._sketches.bend[chosen]
        stretch = np.tensordot(weights[:, 1:].reshape(bend.shape) * bend, WAVES.T, 1)
        stretch += 1 + self._sketches.level * weights[:, :1, None]
        return BasisCurves(means.steps * stretch, means.free + free)

    def _covariances(self) -> Array:
        covariances: Array = self._features @ self._features.swapaxes(1, 2)
        covariances += self._free_sd[:, None, None] ** 2 * (self._free @ self._free.T)
        covariances += self._noise
        diagonals = np.einsum("sii->si", covariances)  # a view
        diagonals += self._drift[:, None] ** 2 + 1e-10 * diagonals
        return covariances


def _waves_at(steps: Array, ramps: Array) -> Array:
    """The lift from each wave of each threshold's steps: (curves, arms, thresholds, waves)."""
    arms, thresholds, _ = ramps.shape
    waved = np.einsum("atc,cw->tcaw", ramps, WAVES).reshape(thresholds, CELLS, -1)
    lifts: Array = (steps.swapaxes(0, 1) @ waved).reshape(thresholds, len(steps), arms, -1)
    return lifts.transpose(1, 2, 0, 3)


def _solve_lower(factors: Array, targets: Array) -> Array:
    """Forward substitution for a whole stack at once, which SciPy would take one by one."""
    solved = np.empty_like(targets)
    for row in range(targets.shape[1]):
        known = np.vecdot(factors[:, row, :row], solved[:, :row])
        solved[:, row] = (targets[:, row] - known) / factors[:, row, row]
    return solved


def _cholesky_solve(factors: Array, targets: Array) -> Array:
    # Read backwards, the upper factor is a lower one.
    halfway = _solve_lower(factors, targets)[:, ::-1]
    return _solve_lower(factors.swapaxes(1, 2)[:, ::-1, ::-1], halfway)[:, ::-1]

"""Exact inference in a finite mixture of Gaussian processes, in the weight-space view.

See Rasmussen and Williams, Gaussian Processes for Machine Learning, sections 2.1 and 5.4.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from darwo.training.afa.measurements import Measurements
from darwo.training.afa.priors import CELLS, COSINES, Components
from darwo.training.afa.space import Array

FOURIER_FEATURES = 96

Indices = NDArray[np.intp]


class Basis:
    """Features that are 0 at the control: a ramp for each cell, and random Fourier features."""

    def __init__(self, origin: Array, rng: np.random.Generator) -> None:
        self._origin = origin
        lengths = np.geomspace(0.25, 1.0, FOURIER_FEATURES) * np.sqrt(len(origin))
        self._frequencies = rng.normal(size=(len(origin), FOURIER_FEATURES)) / lengths
        self._frequencies *= np.sqrt(3 / rng.chisquare(3, FOURIER_FEATURES))  # as in Matérn 3/2
        self._phases = rng.uniform(0, 2 * np.pi, FOURIER_FEATURES)

    def ramps(self, points: Array) -> Array:
        """How much of each cell lies between the control and each point, with its sign."""

        def crossed(where: Array) -> Array:
            return np.clip(where[..., None] * CELLS - np.arange(CELLS), 0, 1)

        return crossed(points) - crossed(self._origin)

    def fourier(self, points: Array) -> Array:
        cosines = np.cos((points - self._origin) @ self._frequencies + self._phases)
        features: Array = (cosines - np.cos(self._phases)) * np.sqrt(2 / FOURIER_FEATURES)
        return features


@dataclass(frozen=True)
class SamplePaths:
    """Many functions from thresholds to one metric's lift, as weights on the basis."""

    increments: Array  # (paths, thresholds, cells)
    fourier: Array  # (paths, Fourier features)

    def take(self, chosen: Indices) -> "SamplePaths":
        return SamplePaths(self.increments[chosen], self.fourier[chosen])


class Mixture:
    """The components, conditioned on the data. `fourier_mean` is their residual process's mean."""

    def __init__(
        self, prior: Components, fourier_mean: Array, data: Measurements, basis: Basis
    ) -> None:
        self._prior, self._noise, size = prior, data.noise(), prior.size
        self._means = SamplePaths(
            prior.increments * size[:, None, None], fourier_mean * size[:, None]
        )
        self._residual_sd, self._extra_sd = np.abs(size) * [prior.residual_sd, prior.extra_noise_sd]
        self._fourier = basis.fourier(data.points)

        terms = _cosine_terms(self._means.increments, basis.ramps(data.points))
        mean = terms[..., 0].sum(axis=2)  # the first cosine is constant
        shapes = (terms * prior.shape_sd[:, None]).reshape(*mean.shape, -1)
        self._features = np.dstack([prior.level_sd[:, None] * mean, shapes])
        self._errors = data.lifts - mean - self._means.fourier @ self._fourier.T
        self._factors = np.asarray(np.linalg.cholesky(self._covariances()), dtype=float)

    def log_evidence(self) -> Array:
        """Each component's log marginal likelihood, up to a constant."""
        misfit = np.square(_solve_lower(self._factors, self._errors)).sum(axis=1)
        spread = np.log(self._factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        evidence: Array = -0.5 * misfit - spread
        return evidence

    def resample(self, count: int, log_prior: Array | float = 0.0) -> Indices:
        """Systematic resampling: components, repeated in proportion to their posterior weights."""
        shares = softmax(self.log_evidence() + log_prior)
        return np.searchsorted(shares.cumsum(), (np.arange(count) + 0.5) / count)

    def draw(self, chosen: Indices, rng: np.random.Generator) -> SamplePaths:
        """A posterior sample from each chosen component, by Matheron's rule.

        For a prior sample f with noise e, that is f + K(., X) (K(X, X) + noise)^-1 (y - f(X) - e).
        """
        features, residual_sd = self._features[chosen], self._residual_sd[chosen, None]
        means, errors = self._means.take(chosen), self._errors[chosen]
        weights = rng.normal(size=(len(chosen), features.shape[2]))
        fourier = residual_sd * rng.normal(size=means.fourier.shape)
        noise = rng.normal(size=errors.shape) @ np.linalg.cholesky(self._noise).T
        noise += self._extra_sd[chosen, None] * rng.normal(size=errors.shape)

        misfit = errors - np.matvec(features, weights) - fourier @ self._fourier.T - noise
        update = _cholesky_solve(self._factors[chosen], misfit)
        weights += np.vecmat(update, features)
        fourier += residual_sd**2 * (update @ self._fourier)

        shape_sd = self._prior.shape_sd[chosen]
        factor = np.tensordot(weights[:, 1:].reshape(shape_sd.shape) * shape_sd, COSINES.T, 1)
        factor += 1 + self._prior.level_sd[chosen, None, None] * weights[:, :1, None]
        return SamplePaths(means.increments * factor, means.fourier + fourier)

    def _covariances(self) -> Array:
        covariances: Array = self._features @ self._features.swapaxes(1, 2)
        covariances += self._residual_sd[:, None, None] ** 2 * (self._fourier @ self._fourier.T)
        covariances += self._noise
        diagonals = np.einsum("sii->si", covariances)  # a view
        diagonals += self._extra_sd[:, None] ** 2 + 1e-10 * diagonals
        return covariances


def _cosine_terms(increments: Array, ramps: Array) -> Array:
    """Lifts with the increments times each cosine: (components, arms, thresholds, cosines)."""
    arms, thresholds, _ = ramps.shape
    weighted = np.einsum("atc,cw->tcaw", ramps, COSINES).reshape(thresholds, CELLS, -1)
    lifts: Array = increments.swapaxes(0, 1) @ weighted
    return lifts.reshape(thresholds, len(increments), arms, -1).transpose(1, 2, 0, 3)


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

"""The default surrogate model: joint posterior samples of every metric's lift curve.

Scale is fitted first, as it is measured best. Each sample of it then gives one component of the
other metrics' priors, whose lifts are a cost or a gain for each ad admitted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from darwo.experiments.metrics import METRICS
from darwo.training.afa import log_prior, priors
from darwo.training.afa.log_prior import LogPrior
from darwo.training.afa.measurements import Measurements
from darwo.training.afa.mixture import FOURIER_FEATURES, Basis, Indices, Mixture, SamplePaths
from darwo.training.afa.priors import Components, Mask
from darwo.training.afa.results import ArmResult
from darwo.training.afa.space import Array, Space

SAMPLES = 2000
# Bounds a fit's time and memory. With many arms the prior matters less, and has fewer components.
MAX_COVARIANCE_ENTRIES = 1_500_000

SampledLifts = dict[str, Array]  # for each metric, (samples, points)


class Surrogate:
    """`objective` is the metric to maximise, and `limits` the losses allowed, both in percent."""

    def __init__(
        self,
        space: Space,
        rounds: Sequence[Sequence[ArmResult]],
        objective: str,
        limits: Mapping[str, float],
        log: LogPrior | None,
        rng: np.random.Generator,
    ) -> None:
        self.origin, self.objective, self.limits, self.log = space.origin, objective, limits, log
        self.measured = {
            metric: Measurements(metric, rounds, space)
            for metric in METRICS
            if any(getattr(arm, metric) is not None for arms in rounds for arm in arms)
        }
        self.loss_units = {m: limits.get(m) or data.size for m, data in self.measured.items()}
        """A loss is judged against its limit or, where that is 0 or unset, a typical lift."""
        self._count = min(SAMPLES, MAX_COVARIANCE_ENTRIES // sum(map(len, rounds)) ** 2)
        self._basis = Basis(space.origin, rng)
        # A stream for each metric, so that tracking one more does not disturb the others.
        paths = self._fit(dict(zip(METRICS, rng.spawn(len(METRICS)), strict=True)))
        self._weights = {m: _side_by_side(p.increments, p.fourier).T for m, p in paths.items()}

    def lifts(self, points: Array) -> SampledLifts:
        features = _side_by_side(self._basis.ramps(points), self._basis.fourier(points))
        return {metric: (features @ weights).T for metric, weights in self._weights.items()}

    def _fit(self, rngs: Mapping[str, np.random.Generator]) -> dict[str, SamplePaths]:
        scale, follows_log = self._sample_scale(rngs["scale"])
        paths = {}
        for metric in list(self.measured)[1:]:
            mixture, chosen = self._given_scale(metric, scale, follows_log, rngs[metric])
            if metric == "ctr":  # what explains CTR is evidence on scale too
                paths["scale"] = scale.take(chosen)
            paths[metric] = mixture.draw(chosen, rngs[metric])
        return paths

    def _sample_scale(self, rng: np.random.Generator) -> tuple[SamplePaths, Mask]:
        """The samples, and which of them come from a component that follows the log."""
        data = self.measured["scale"]
        prior = priors.components(priors.scale_increments(self.origin, self._count, rng), 0.02, rng)
        prior = replace(prior, size=priors.scale_sizes(self._size_to_fit(prior, data), rng))
        follows_log = np.zeros(self._count, bool)
        if self.log:
            # The generic components take their size from results away from the control.
            trust = log_prior.SCALE_TRUST if (data.points != self.origin).any() else 1.0
            prior, follows_log = self.log.scale(prior, trust, rng)
        mixture = Mixture(prior, np.zeros((self._count, FOURIER_FEATURES)), data, self._basis)
        chosen = mixture.resample(self._count)
        return mixture.draw(chosen, rng), follows_log[chosen]

    def _given_scale(
        self, metric: str, scale: SamplePaths, scale_follows: Mask, rng: np.random.Generator
    ) -> tuple[Mixture, Indices]:
        """Another metric's mixture, and the components to sample from."""
        prior = self._generic_prior(metric, scale, rng)
        # Ads that are gained through an interaction have their cost too.
        fourier_mean = -scale.fourier / priors.total_variation(scale.increments)[:, None]
        weights = np.zeros(self._count)
        if self.log:
            prior, follows, weights = self.log.given_scale(
                metric, prior, scale.increments, scale_follows, rng
            )
            # Relative to a curve of the log that is all but flat, the mean would be huge.
            fourier_mean[follows] = fourier_mean[follows].clip(-0.1, 0.1)
        mixture = Mixture(prior, fourier_mean, self.measured[metric], self._basis)
        return mixture, mixture.resample(SAMPLES, weights)

    def _generic_prior(
        self, metric: str, scale: SamplePaths, rng: np.random.Generator
    ) -> Components:
        if metric == self.objective:
            prior = priors.components(priors.revenue_increments(scale.increments, rng), 0.03, rng)
            size = self._size_to_fit(prior, self.measured[metric])
            return replace(prior, size=priors.scale_sizes(size, rng))
        prior = priors.components(priors.loss_increments(scale.increments, rng), 0.03, rng)
        size = priors.loss_sizes(self.loss_units[metric], self._count, rng)
        if metric == "revenue":  # more ads may as well raise it as lower it
            size *= rng.choice([-1, 1], self._count)
        return replace(prior, size=size)

    def _size_to_fit(self, prior: Components, data: Measurements) -> Array:
        """Empirical Bayes: the size at which each mean is as large as the lifts at the arms."""
        means = np.tensordot(prior.increments, self._basis.ramps(data.points), ([1, 2], [1, 2]))
        size: Array = data.size / np.hypot(data.root_mean_square(means), prior.residual_sd + 0.005)
        return size


def _side_by_side(cells: Array, fourier: Array) -> Array:
    """In single precision, which halves the time of every search over the samples."""
    return np.hstack([cells.reshape(len(cells), -1), fourier], dtype=np.float32)

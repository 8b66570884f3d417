"""The default surrogate: a set of worlds, each a full account of the lifts that fits the results.

Scale is fitted first, as it is measured best. In each world, the other lifts are then sketched as
a cost for each ad gained, and fitted in turn.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from darwo.experiments.metrics import METRICS
from darwo.training.afa import priors
from darwo.training.afa.measurements import Measurements
from darwo.training.afa.mixture import FREE_FEATURES, Basis, BasisCurves, Mixture
from darwo.training.afa.results import ArmResult
from darwo.training.afa.space import Array, Space

WORLDS = 2000
# Bounds a fit's time and memory. With many arms the sketches matter less, and fewer are tried.
MAX_COVARIANCE_ENTRIES = 1_500_000

Lifts = dict[str, Array]  # for each metric, (worlds, points)


class Surrogate:
    def __init__(
        self,
        space: Space,
        rounds: Sequence[Sequence[ArmResult]],
        limits: Mapping[str, float],
        rng: np.random.Generator,
    ) -> None:
        self.measured = {
            metric: Measurements(metric, rounds, space)
            for metric in METRICS
            if any(getattr(arm, metric) is not None for arms in rounds for arm in arms)
        }
        # A loss is judged against its limit or, where that is 0 or unset, against a typical lift.
        self.yardsticks = {m: limits.get(m) or data.size for m, data in self.measured.items()}
        self._count = min(WORLDS, MAX_COVARIANCE_ENTRIES // sum(map(len, rounds)) ** 2)
        self._basis = Basis(space.origin, rng)
        # A stream for each metric, so that tracking one more does not disturb the others.
        curves = self._fit(space.origin, dict(zip(METRICS, rng.spawn(len(METRICS)), strict=True)))
        self._weights = {m: _side_by_side(c.steps, c.free).T for m, c in curves.items()}

    def lifts(self, points: Array) -> Lifts:
        features = _side_by_side(self._basis.ramps(points), self._basis.free(points))
        return {metric: (features @ weights).T for metric, weights in self._weights.items()}

    def _fit(
        self, origin: Array, rngs: Mapping[str, np.random.Generator]
    ) -> dict[str, BasisCurves]:
        mixture = self._scale_mixture(origin, rngs["scale"])
        scale = mixture.draw(mixture.choose(self._count), rngs["scale"])
        curves = {}
        for metric in list(self.measured)[1:]:
            mixture = self._cost_mixture(metric, scale, rngs[metric])
            chosen = mixture.choose(WORLDS)
            if metric == "ctr":  # what explains CTR is evidence on scale too
                curves["scale"] = scale.take(chosen)
            curves[metric] = mixture.draw(chosen, rngs[metric])
        return curves

    def _scale_mixture(self, origin: Array, rng: np.random.Generator) -> Mixture:
        data = self.measured["scale"]
        sketches = priors.scale_sketches(origin, self._count, rng)
        sketched = np.tensordot(sketches.steps, self._basis.ramps(data.points), ([1, 2], [1, 2]))
        reach = np.hypot(data.typical(sketched), sketches.free + 0.005)
        sizes = priors.scale_sizes(data.size / reach, rng)
        return Mixture(sketches, np.zeros((self._count, FREE_FEATURES)), sizes, data, self._basis)

    def _cost_mixture(self, metric: str, scale: BasisCurves, rng: np.random.Generator) -> Mixture:
        sketches = priors.cost_sketches(scale.steps, rng)
        sizes = priors.cost_sizes(self.yardsticks[metric], self._count, rng)
        if metric == "revenue":  # more ads may as well raise it as lower it
            sizes *= rng.choice([-1, 1], self._count)
        # Ads that are gained through an interaction have their cost too.
        free_mean = -scale.free / np.abs(scale.steps).sum(axis=(1, 2))[:, None]
        return Mixture(sketches, free_mean, sizes, self.measured[metric], self._basis)


def _side_by_side(cells: Array, free: Array) -> Array:
    """In single precision, which halves the time of every search over the worlds."""
    return np.hstack([cells.reshape(len(cells), -1), free], dtype=np.float32)

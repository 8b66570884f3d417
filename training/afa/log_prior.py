"""The prior over lift curves when a log was replayed.

Most of the generic components (priors.py) give way to ones whose mean is a replayed curve, with an
unknown level and distortion. The others stay, so that results can overrule a misleading log: this
is a robust mixture prior. The numbers were chosen on the development markets in benchmarks/tuning.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from darwo.registry.study import Replay
from darwo.training.afa.priors import (
    CELLS,
    USUAL_LOSS,
    Components,
    Mask,
    normalised,
    total_variation,
)
from darwo.training.afa.space import Array, Space

SCALE_TRUST = 0.8
"""The prior chance that the log has the scale curve about right."""
TRUST = (0.3, 0.92)
"""The same for another metric's curve: if the log has scale wrong, and if it has it right."""
DOUBT = {"scale": (0.3, 1.0), "ctr": (0.25, 0.5), "quality": (0.3, 0.7), "revenue": (1.0, 0.7)}
"""The median and log sd of a curve's distortion, as a multiple of a generic component's."""
VAGUE_PTR = 0.2
"""The chance that ptr says little of clicks, and quality is the better guide."""
WORST_LOSS, WORST_LOSS_SD = 2.2, (0.4, 1.0)
"""The usual CTR loss at the loose bounds, in tolerances, and its log sd below and above that."""
LEAST_SIZE = 1e-4
"""In points of lift. No curve of the log is taken to be exactly flat."""


class LogPrior:
    def __init__(self, replay: Replay, space: Space, max_ctr_loss: float) -> None:
        edges = space.values(np.linspace(0, 1, CELLS + 1)[:, None]).T
        curves = [replay[name] for name in space.names]

        def increments(field: str) -> Array:
            pairs = zip(edges, curves, strict=True)
            return np.diff([np.interp(x, one.values, getattr(one, field)) for x, one in pairs])

        self._curves = {name: increments(name) for name in ("scale", "quality", "revenue", "ptr")}
        self._position = increments("purchases_per_ad") - self._curves["ptr"]
        self._below_control = np.clip(space.origin[:, None] * CELLS - np.arange(CELLS), 0, 1)
        self._max_ctr_loss = max_ctr_loss

    def scale(
        self, generic: Components, trust: float, rng: np.random.Generator
    ) -> tuple[Components, Mask]:
        """The components of the scale curve, and which of them follow the log."""
        follows = rng.random(len(generic.size)) < trust
        ours = _around(self._curves["scale"], generic, DOUBT["scale"], rng)
        return ours.where(follows, generic), follows

    def given_scale(
        self,
        metric: str,
        generic: Components,
        scale: Array,
        scale_follows: Mask,
        rng: np.random.Generator,
    ) -> tuple[Components, Mask, Array]:
        """The same for another metric, and log weights. Each sample of scale gives a component."""
        follows = rng.random(len(scale)) < np.take(TRUST, scale_follows)
        # Where a sample has more ads than the log, they cost or earn more too.
        logged = np.abs(self._curves["scale"])
        floor = 0.1 * logged.mean() + 0.01
        volume = np.clip((np.abs(scale) + floor) / (logged + floor), 1 / 3, 3)
        curve = self._ctr_increments(len(scale), rng) if metric == "ctr" else self._curves[metric]
        ours = _around(curve * volume, generic, DOUBT[metric], rng)
        weights = np.zeros(len(scale))
        if metric == "ctr":
            weights[follows] = self._bounds_weights(curve[follows])
            # However well a log has its shape, it has no clicks to give its level.
            ours = replace(ours, level_sd=0.8 * generic.level_sd)
        return ours.where(follows, generic), follows, weights

    def _bounds_weights(self, ctr: Array) -> Array:
        """Log weights, of mean weight 1, for the belief that the bounds reach the tolerance.

        Bounds that go far beyond it are less of a surprise than bounds that fall short.
        """
        lowest = (ctr.cumsum(axis=2) - ctr).min(axis=2)
        worst = ((ctr * self._below_control).sum(axis=2) - lowest).sum(axis=1)
        excess = np.log(np.maximum(worst / (WORST_LOSS * self._max_ctr_loss), 1e-9))
        distance = excess / np.where(excess < 0, *WORST_LOSS_SD)
        density = -2 * np.log1p(distance**2 / 3)  # Student's t, with 3 degrees of freedom
        weights: Array = density - logsumexp(density) + np.log(len(density))
        return weights

    def _ctr_increments(self, count: int, rng: np.random.Generator) -> Array:
        """Clicks are a power of ptr, with some position bias, and a tilt along the quality."""
        shape = (count, 1, 1)
        power, position_bias = rng.lognormal(-0.15, 0.4, shape), rng.normal(0.5, 1.5, shape)
        curve = power * self._curves["ptr"] + position_bias.clip(0, 1) * self._position
        vague = rng.random(shape) < VAGUE_PTR
        curve *= np.where(vague, rng.random(shape), 1)
        tilt = np.where(vague, rng.random(shape), 0.1 + 0.25 * rng.standard_t(4, shape))
        usual = USUAL_LOSS * self._max_ctr_loss * normalised(self._curves["quality"])
        increments: Array = curve + tilt * usual
        return increments


def _around(
    curve: Array, generic: Components, spread: tuple[float, float], rng: np.random.Generator
) -> Components:
    """Components centred on a curve, with a lognormal multiple of the generic deviations.

    Each also has a random multiple of a generic mean added, for what the log cannot see.
    """
    doubt = spread[0] * rng.lognormal(0, spread[1], len(generic.size))
    unseen = (0.24 * doubt * total_variation(curve) + LEAST_SIZE) * rng.standard_t(3, len(doubt))
    increments = curve + unseen[:, None, None] * generic.increments
    return Components(
        size=total_variation(increments),
        increments=normalised(increments),
        level_sd=doubt * generic.level_sd,
        shape_sd=doubt[:, None, None] * generic.shape_sd,
        residual_sd=doubt * generic.residual_sd,
        extra_noise_sd=generic.extra_noise_sd,
    )

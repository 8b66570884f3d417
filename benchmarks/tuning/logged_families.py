"""The markets with logs. The log's prior was developed on the first two sets alone: keep it so."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.tuning import held_out
from benchmarks.tuning.logged_markets import Family, Rng
from benchmarks.tuning.problems import SCORES, Array, population, shaped

PtrOf = Callable[[Array, Array], Array]


def _warped(rng: Rng) -> PtrOf:
    """A power of the chance of a click, with a tilt and a wave along the quality score."""
    power, tilt = rng.lognormal(0, 0.35), rng.normal(0, 0.2)
    height, period, phase = rng.uniform(0, 0.08), rng.uniform(0.3, 0.8), rng.random()

    def ptr(click: Array, quality: Array) -> Array:
        wave = height * np.sin(2 * np.pi * (quality / period + phase))
        return 0.01 * (click / 0.04) ** power * np.exp(tilt * quality + wave)

    return ptr


def _reversed(rng: Rng) -> PtrOf:
    """ptr is highest for the ads that are clicked least."""
    power = rng.uniform(0.3, 1)
    return lambda click, _: 0.01 * (click / 0.04) ** -power


def _blind(rng: Rng) -> PtrOf:
    """ptr knows the quality score, and nothing of clicks."""
    slope = rng.uniform(0, 3)
    return lambda _, quality: 0.005 * np.exp(slope * quality)


def _saturating(rng: Rng) -> PtrOf:
    """The model is right about poor ads, and cannot tell good ones apart."""
    knee = rng.uniform(0.04, 0.12)
    return lambda click, _: 0.02 * np.tanh(click / knee)


def _shrunk(rng: Rng) -> PtrOf:
    """The model leans on a straight line through the quality score."""
    share = rng.uniform(0.2, 0.6)
    return lambda click, quality: 0.3 * ((1 - share) * click + share * (0.02 + 0.03 * quality))


def _banded(rng: Rng) -> PtrOf:
    """The model is calibrated in bands of quality, each with its own error."""
    errors, power = rng.lognormal(0, 0.05, 9), rng.uniform(0.6, 1.6)
    return lambda click, quality: 0.01 * (click / 0.04) ** power * errors[(8 * quality).astype(int)]


def _false_cliff(rng: Rng) -> PtrOf:
    """ptr collapses under some score, though those ads are clicked as usual."""
    edge = rng.uniform(0.35, 0.5)
    return lambda click, quality: 0.3 * click * (0.15 + 0.85 * expit((quality - edge) / 0.01))


def _flattering(rng: Rng) -> PtrOf:
    """ptr rates the ads that the filter drops as highly as any."""
    level = rng.uniform(0.035, 0.05)
    return lambda click, quality: 0.3 * np.where(quality < 0.55, level, click)


def _two_peaks(rng: Rng) -> tuple[Array, Array]:
    """Professional and casual sellers have a peak of scores each."""
    peaks = np.exp(-0.5 * ((SCORES - rng.uniform([[0.25], [0.6]], [[0.42], [0.8]])) / 0.08) ** 2)
    return rng.dirichlet([4, 6]) @ peaks + 0.02, population(rng)[1]


_smooth, _rebound, _cliff, _plateau, _segments = (
    partial(shaped, shape) for shape in ("smooth", "rebound", "cliff", "plateau", "segments")
)

FAMILIES = {
    "development": {
        "smooth": Family(_smooth, _warped),
        "rebound": Family(_rebound, _warped),
        "cliff": Family(_cliff, _warped),
        "plateau": Family(_plateau, _warped),
        "two marketplaces": Family(_segments, _warped, 2),
        "three marketplaces": Family(_segments, _warped, 3),
    },
    "development-misleading": {
        "reversed": Family(_smooth, _reversed),
        "unseen cliff": Family(_cliff, _blind),
        "unseen rebound": Family(_rebound, _blind),
        "another market": Family(_smooth, _warped, 2, logged_curves=_cliff),
    },
    "held-out": {
        "hidden gems": Family(held_out.hidden_gems, _saturating),
        "tiers": Family(held_out.tiers, _shrunk),
        "long tail": Family(held_out.long_tail, _banded),
        "last season": Family(_two_peaks, _shrunk, drift=0.3),
        "tiers, two marketplaces": Family(held_out.tiers, _banded, 2),
        "peaks, three marketplaces": Family(_two_peaks, _saturating, 3),
    },
    "held-out-misleading": {
        "false cliff": Family(_two_peaks, _false_cliff),
        "flattering": Family(held_out.tiers, _flattering),
        "old scores": Family(held_out.long_tail, _shrunk, logged_curves=_two_peaks),
        "false cliff, three marketplaces": Family(_segments, _false_cliff, 3),
    },
}

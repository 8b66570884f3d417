from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from darwo import ArmResult
from darwo.training.afa import priors
from darwo.training.afa.measurements import Measurements
from darwo.training.afa.mixture import FOURIER_FEATURES, Basis, Mixture
from darwo.training.afa.space import Space

SPACE = Space({"a": (0, 1), "b": (0, 1)}, {"a": 0.8, "b": 0.7})
ROUNDS = [
    [
        ArmResult({"a": 0.5, "b": 0.6}, 1.0, 0.2, 0, 1),
        ArmResult({"a": 0.7, "b": 0.1}, 1.4, 0.4, 0, 1),
    ],
    [ArmResult({"a": 0.2, "b": 0.9}, 0.6, 0.1, 0, 1)],
]
DATA = Measurements("scale", ROUNDS, SPACE)


def test_arms_of_a_round_share_their_control_groups_error():
    expected = [[0.04, 0.02, 0], [0.02, 0.16, 0], [0, 0, 0.01]]
    np.testing.assert_allclose(DATA.noise(), expected, atol=1e-5)


def test_evidence_and_draws_match_the_textbook_gaussian_process():
    rng, size = np.random.default_rng(0), 3.0
    basis = Basis(SPACE.origin, rng)
    drawn = priors.components(priors.scale_increments(SPACE.origin, 1, rng), 0.02, rng)
    given = {"size": size, "level_sd": 0.3, "residual_sd": 0.1, "extra_noise_sd": 0.05}
    prior = replace(drawn, **{name: np.array([value]) for name, value in given.items()})
    fourier_mean = rng.normal(0, 0.05, (1, FOURIER_FEATURES))
    mixture = Mixture(prior, fourier_mean, DATA, basis)

    points = np.vstack([DATA.points, [0.3, 0.3]])
    ramps, fourier = basis.ramps(points), basis.fourier(points)
    cells = size * ramps * prior.increments[0]
    shapes = np.hstack([cells[:, t] @ priors.COSINES * prior.shape_sd[0, t] for t in range(2)])
    linear = cells.sum(axis=(1, 2))
    mean = linear + size * fourier @ fourier_mean[0]
    kernel = 0.09 * np.outer(linear, linear) + shapes @ shapes.T + 0.09 * fourier @ fourier.T
    observed = kernel[:3, :3] + DATA.noise() + 0.15**2 * np.eye(3)
    gain = np.linalg.solve(observed, kernel[:3, 3])

    evidence = multivariate_normal(mean[:3], observed).logpdf(DATA.lifts)
    assert mixture.log_evidence()[0] - 1.5 * np.log(2 * np.pi) == pytest.approx(evidence)
    curves = mixture.draw(np.zeros(20_000, int), rng)
    draws = (curves.increments * ramps[3]).sum(axis=(1, 2)) + curves.fourier @ fourier[3]
    assert draws.mean() == pytest.approx(mean[3] + gain @ (DATA.lifts - mean[:3]), abs=0.01)
    assert draws.var() == pytest.approx(kernel[3, 3] - gain @ kernel[:3, 3], rel=0.04)

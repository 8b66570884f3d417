import numpy as np
import pytest
from scipy.stats import multivariate_normal

from darwo import ArmResult
from darwo.training.afa import priors
from darwo.training.afa.measurements import Measurements
from darwo.training.afa.mixture import FREE_FEATURES, Basis, Mixture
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
    basis, drawn = Basis(SPACE.origin, rng), priors.scale_sketches(SPACE.origin, 1, rng)
    sketch = priors.Sketches(drawn.steps, 0.3, drawn.bend, np.array([0.1]), np.array([0.05]))
    free_mean = rng.normal(0, 0.05, (1, FREE_FEATURES))
    mixture = Mixture(sketch, free_mean, np.array([size]), DATA, basis)

    points = np.vstack([DATA.points, [0.3, 0.3]])
    ramps, free = basis.ramps(points), basis.free(points)
    cells = size * ramps * sketch.steps[0]
    bends = np.hstack([cells[:, t] @ priors.WAVES * sketch.bend[0, t] for t in range(2)])
    sketched = cells.sum(axis=(1, 2))
    mean = sketched + size * free @ free_mean[0]
    kernel = 0.09 * np.outer(sketched, sketched) + bends @ bends.T + 0.09 * free @ free.T
    observed = kernel[:3, :3] + DATA.noise() + 0.15**2 * np.eye(3)
    gain = np.linalg.solve(observed, kernel[:3, 3])

    evidence = multivariate_normal(mean[:3], observed).logpdf(DATA.lifts)
    assert mixture.log_evidence()[0] - 1.5 * np.log(2 * np.pi) == pytest.approx(evidence)
    curves = mixture.draw(np.zeros(20_000, int), rng)
    draws = (curves.steps * ramps[3]).sum(axis=(1, 2)) + curves.free @ free[3]
    assert draws.mean() == pytest.approx(mean[3] + gain @ (DATA.lifts - mean[:3]), abs=0.01)
    assert draws.var() == pytest.approx(kernel[3, 3] - gain @ kernel[:3, 3], rel=0.04)

import numpy as np
import pytest
from scipy.stats import bootstrap

from darwo.evaluation.lifts import Lift, lift


def test_the_interval_matches_scipys_paired_bootstrap():
    rng = np.random.default_rng(1)
    control = rng.lognormal(0, 1, 800)
    treated = control * rng.normal(1.05, 0.2, 800)

    def percent(a, b, axis):
        return 100 * (a.sum(axis) / b.sum(axis) - 1)

    peer = bootstrap((treated, control), percent, paired=True, method="percentile", rng=rng)
    found = lift(treated, control)
    assert found.value == pytest.approx(percent(treated, control, 0))
    assert (found.low, found.high) == pytest.approx(peer.confidence_interval, abs=0.3)


def test_nothing_against_nothing_is_no_change():
    assert lift(np.zeros(5), np.zeros(5)) == Lift(0, 0, 0)

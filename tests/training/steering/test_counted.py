import numpy as np
import pytest

from darwo.evaluation.shown_ads import DAY
from darwo.training.steering.counted import MEMORY, Counted


def test_late_impressions_are_found_among_more_than_the_sketch_holds():
    rng = np.random.default_rng(0)
    keys, times = rng.integers(2**64, size=300_000, dtype=np.uint64), rng.integers(1, DAY, 300_000)
    is_late = (times > DAY // 3) & (times < DAY // 2)
    counted = Counted(0, 0).including(keys[~is_late], times[~is_late])
    assert counted.threshold < 0.2

    chance = counted.chance_uncounted(keys, times)
    assert not chance[~is_late].any()
    assert (1 / chance[chance > 0]).sum() == pytest.approx(is_late.sum(), rel=0.05)
    assert not counted.including(keys, times).chance_uncounted(keys, times).any()


def test_what_is_forgotten_is_never_counted_again():
    keys, times = np.arange(3, dtype=np.uint64), np.array([1, 2, 5 + MEMORY])
    counted = Counted(0, 0).including(keys[:2], times[:2]).including(keys[2:], times[2:])
    assert len(counted.keys) == 8
    assert not counted.chance_uncounted(keys, times).any()

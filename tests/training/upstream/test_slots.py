import numpy as np
import pytest

from darwo.errors import InputError
from darwo.training.upstream.slots import Exploration, cautions, estimate_slots

SEEN = np.array([1, 0.7, 0.5, 0.3])


def explore(seed, impressions=3_000, seen=SEEN, sorted_share=0.0):
    """Shoppers differ widely, and those who get the short slates click far more."""
    rng = np.random.default_rng(seed)
    length = rng.choice([2, 4], impressions)
    ptr = rng.uniform(0.3, 1, (impressions, 4)) * rng.random((impressions, 1))
    ptr[length == 4] /= 2
    in_order = rng.random(impressions) < sorted_share
    ptr[in_order] = -np.sort(-ptr[in_order])
    impression, slot = np.nonzero(np.arange(4) < length[:, None])
    ptr = ptr[impression, slot]
    return Exploration(impression, slot, (rng.random(len(ptr)) < ptr * seen[slot]) * 1.0, ptr)


def test_intervals_cover_the_true_weights_although_short_slates_differ():
    fits = [estimate_slots(explore(seed, 4_000), 4)[1:] for seed in range(200)]
    covered = [slot.low <= SEEN[slot.slot - 1] <= slot.high for fit in fits for slot in fit]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_lone_rows_give_the_textbook_risk_ratio():
    clicked = np.r_[np.arange(1_000) < 200, np.arange(800) < 80] * 1.0
    log = Exploration(np.arange(1_800), np.repeat([0, 1], [1_000, 800]), clicked)
    second = estimate_slots(log, 2)[1]
    spread = np.exp(1.96 * np.sqrt(1 / 200 - 1 / 1_000 + 1 / 80 - 1 / 800))
    assert (second.low, second.estimate, second.high) == pytest.approx(
        (0.5 / spread, 0.5, 0.5 * spread)
    )
    assert "no ptr" in cautions(log, estimate_slots(log, 2))[0]


def test_weights_never_rise():
    log = explore(0, 20_000, seen=np.array([0.8, 1, 0.4, 0.5]))
    slots = estimate_slots(log, 4)
    weights = [slot.weight for slot in slots]
    assert weights[0] == weights[1] == 1
    assert weights[2] == weights[3] == pytest.approx(0.5, abs=0.05)
    assert "Slot 2 drew more" in cautions(log, slots)[0]


@pytest.mark.parametrize("sorted_share", [1, 0.3])
def test_positions_that_follow_ptr_are_refused(sorted_share):
    with pytest.raises(InputError, match="Positions follow ptr"):
        estimate_slots(explore(0, sorted_share=sorted_share), 4)


@pytest.mark.parametrize("impressions", [1, 2, 10, 300])
def test_a_thin_log_is_refused(impressions):
    with pytest.raises(InputError, match="too thin"):
        estimate_slots(explore(0, impressions), 4)

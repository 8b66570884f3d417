import numpy as np

from darwo.evaluation.shown_ads import DAY
from darwo.training.steering.window import Lookback

HOUR = DAY // 24


def hours_read(every, steps):
    """By each step, on a log of 100,000 impressions an hour."""
    window, through, read = Lookback(), 30 * DAY, []
    for _ in range(steps):
        before, through = through, through + every * HOUR
        start = through - DAY if window.start is None else window.start
        read.append((through - start) / HOUR)
        window = window.after(before, through, np.arange(start, through, HOUR // 100_000))
    return read


def test_hourly_steps_read_far_back_only_twice_a_day():
    read = hours_read(1, 27)
    assert [step for step, hours in enumerate(read) if hours > 2] == [0, 13, 26]
    assert 24 < read[13] < 72


def test_nightly_steps_always_read_the_day_before_again():
    assert hours_read(24, 4)[1:] == [48] * 3


def test_steps_that_are_minutes_apart_read_only_the_last_ones_traffic_again():
    before, through = 30 * DAY, 30 * DAY + HOUR // 6
    times = np.arange(before - HOUR, through, HOUR // 1_000_000)
    assert Lookback().after(before, through, times).start == before

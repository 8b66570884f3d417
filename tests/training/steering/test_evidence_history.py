import numpy as np
import pytest

from benchmarks.worlds import selling, traffic
from darwo.evaluation.correction import correction_of
from darwo.evaluation.shown_ads import DAY
from darwo.ranking.correction import SLOPES
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking
from darwo.tables.log import open_log
from darwo.training.steering import traffic as reading
from darwo.training.steering.evidence_history import EvidenceHistory

TODAY = assumed_ranking(Settings())


def read(day, slope, size=2000):
    world = traffic(size, day, selling(lambda t: 8 * (t.ad_rate / 0.06) ** slope))
    with open_log(world.log(day, day=day), Settings()) as log:
        return reading.Traffic.read(log, TODAY, [])


def slope_of(history):
    return correction_of(history.total(), TODAY).coefficients[SLOPES]


def test_purchases_add_up_until_ptr_errs_in_a_new_way():
    history, purchases = EvidenceHistory(None, 0), 0
    for day in range(10):
        history, purchases = (
            history.including(window := read(day, 0), TODAY),
            purchases + window.purchases.sum(),
        )
    assert history.including(window, TODAY) is history
    assert (history.changed_at, len(history.periods)) == (0, 8)
    assert 0.9 * purchases < history.total().purchases <= purchases
    assert abs(slope_of(history)) < 0.05

    for day in (10, 11):
        history = history.including(read(day, -0.5), TODAY)
    assert history.changed_at // DAY == window.times.max() // DAY
    assert slope_of(history) == pytest.approx(-0.5, abs=0.15)


def test_a_large_log_is_sampled_without_bias(monkeypatch):
    whole = read(0, -0.5, 12_000)
    monkeypatch.setattr(reading, "_SAMPLED_ROWS", 100_000)
    monkeypatch.setattr(reading, "_EVIDENCE_ROWS", 240_000)
    sampled = read(0, -0.5, 12_000)
    assert 2000 < len(sampled.sample) < 3000
    for one in (whole, sampled):
        segment, keys = one.sample.segments
        assert np.bincount(segment, one.sample.weights)[keys.index(("", "AU"))] == pytest.approx(
            1200, rel=0.1
        )
        assert slope_of(EvidenceHistory(None, 0).including(one, TODAY)) == pytest.approx(
            -0.5, abs=0.12
        )

import numpy as np
import pyarrow as pa
import pytest

from darwo.feature_repo import snapshots
from darwo.feature_repo.history import DAY, Observed
from darwo.feature_repo.snapshots import BUCKETS, snapshots_of
from darwo.ranking.profile import PROFILE_SIZE
from darwo.settings.schema import Settings
from tests.feature_repo.observations import (
    YEAR_2011,
    assert_same,
    history,
    observed,
    of_category,
    of_seed,
    spread,
)


def retrieve(log, asked=None):
    with snapshots_of(log, Settings()) as taken:
        return taken.at(asked or log)


@pytest.mark.parametrize("days", [0.1, 1500])
def test_each_impression_gets_exactly_the_live_impressions_before_it(days, monkeypatch):
    monkeypatch.setattr(snapshots, "_ASKED_AT_ONCE", 30)
    log = spread(BUCKETS, days)
    seed, category = retrieve(log)
    for i, at in enumerate(log.timestamp):
        key = (log.marketplace[i].as_py(), log.category[i].as_py())
        before = log.timestamp < at
        own = of_seed(log, log.seed_item_id[i].as_py())
        assert_same(seed[i], history(log, before & own, at))
        assert_same(category[i], history(log, before & of_category(log, key), at))
    assert 0.3 < np.isfinite(seed[:, 0]).mean() < 0.9


def test_nothing_comes_from_the_same_moment_or_later_and_no_row_is_lost():
    times = YEAR_2011 + np.random.default_rng(1).integers(300, size=3000)
    log = observed(times)
    log.profile[:, 0] = times - YEAR_2011
    log.profile[:, 1] = [len(seed) for seed in log.seed_item_id.to_pylist()]
    seed, category = retrieve(log)

    assert len(seed) == len(category) == 3000
    known = np.isfinite(seed[:, 0])
    assert known[(log.profile[:, 1] > 0) & (log.profile[:, 0] > 20)].all()
    np.testing.assert_allclose(seed[known, 1], log.profile[known, 1])
    for i in np.flatnonzero(known)[::20]:
        last_used = times[i] - round(seed[i, -1] * DAY)
        assert times[i] - 30 < last_used < times[i]
        own = of_seed(log, log.seed_item_id[i].as_py())
        assert_same(seed[i], history(log, own & (times <= last_used), times[i]))


@pytest.mark.parametrize("start", [-1000 * DAY, YEAR_2011, 50_000 * DAY])
def test_times_outside_the_log_and_unseen_keys(start):
    log = observed([start, start + DAY], ["a", "a"], [("US", "mugs")] * 2)
    days = np.array([-1, 5, 92, 5])
    asked = observed(start + days * DAY, ["a", "a", "a", "b"], [("US", "mugs")] * 4)
    seed, category = retrieve(log, asked)
    np.testing.assert_allclose(seed[:, -1], [np.nan, 4, np.nan, np.nan])
    np.testing.assert_allclose(category[:, -1], [np.nan, 4, np.nan, 4])


def test_a_log_with_no_context_and_row_numbers_for_times_has_one_history():
    seed, category = retrieve(observed(range(10), [""] * 10, [("", "")] * 10))
    assert np.isnan(seed).all()
    np.testing.assert_allclose(category[1:, -2], range(1, 10))


def test_a_log_that_a_filter_emptied_has_no_history():
    nothing = pa.array([], pa.string())
    log = Observed(np.empty(0, np.int64), nothing, nothing, nothing, np.empty((0, PROFILE_SIZE)))
    assert np.isnan(retrieve(log, spread(5, 1))).all()

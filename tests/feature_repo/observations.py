"""Impressions with random profiles, and their histories worked out one by one."""

import numpy as np
import pyarrow as pa

from darwo.feature_repo.history import DAY, Observed
from darwo.feature_repo.publish import publish
from darwo.feature_repo.snapshots import snapshots_of
from darwo.ranking.profile import PROFILE_SIZE, STAMP

YEAR_2011 = 15_000 * DAY
SEEDS = ["", "007", "7", "it's", "é 7"]
CATEGORIES = [("US", "mugs"), ("US", ""), ("", ""), ("USm", "ugs")]


def observed(timestamps, seeds=None, categories=None, random=0):
    rng, count = np.random.default_rng(random), len(timestamps)
    seeds = seeds or [SEEDS[i] for i in rng.integers(len(SEEDS), size=count)]
    categories = categories or [CATEGORIES[i] for i in rng.integers(len(CATEGORIES), size=count)]
    columns = (pa.array(column, pa.string()) for column in (*zip(*categories, strict=True), seeds))
    profile = rng.random((count, PROFILE_SIZE))
    profile[:, STAMP] = 1
    return Observed(np.array(timestamps, np.int64), *columns, profile)


def spread(count, days, start=YEAR_2011, random=0):
    times = start + np.random.default_rng([random, 1]).integers(int(days * DAY), size=count)
    return observed(times, random=random)


def of_seed(log, seed):
    return np.array([bool(seed) and one == seed for one in log.seed_item_id.to_pylist()])


def of_category(log, key):
    pairs = zip(log.marketplace.to_pylist(), log.category.to_pylist(), strict=True)
    return np.array([pair == key for pair in pairs])


def history(log, chosen, at, half_life=14, ttl=90):
    """The history at a time, from the chosen impressions, or None."""
    times = log.timestamp[chosen]
    if not len(times) or (at - times.max()) / DAY > ttl:
        return None
    weights = 0.5 ** ((times.max() - times) / DAY / half_life)
    mean = np.average(log.profile[chosen], axis=0, weights=weights)
    return np.array([*mean, weights.sum(), (at - times.max()) / DAY])


def assert_same(found, expected, age_days=1e-9):
    if expected is None:
        assert found is None or np.isnan(found).all()
    else:
        np.testing.assert_allclose(found[:-1], expected[:-1], rtol=1e-9)
        assert abs(found[-1] - expected[-1]) < age_days


def published(project, log, history_set=""):
    with snapshots_of(log, project.settings) as snapshots:
        publish(project, snapshots, history_set)
    return log

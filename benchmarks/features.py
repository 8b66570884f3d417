"""The feature store: what a large log costs, and an online read beside Feast's own call."""

import resource
import shutil
import time
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from feast import FeatureStore

from darwo.feature_repo.config import repo_config
from darwo.feature_repo.history import DAY, Observed, now
from darwo.feature_repo.online import Online
from darwo.feature_repo.publish import publish
from darwo.feature_repo.snapshots import snapshots_of
from darwo.project import Project
from darwo.ranking.profile import PROFILE_SIZE
from tests.servers import Redis

READS = 2000


def random_log(impressions, seeds):
    """A month in 4 marketplaces and 200 categories, where a few seed items are very popular."""
    rng = np.random.default_rng(0)
    seed = (seeds * rng.random(impressions) ** 3).astype(int)
    context = (rng.integers(4, size=impressions), seed % 200, seed)
    return Observed(
        now() - rng.integers(30 * DAY, size=impressions),
        *(pa.array(column).cast(pa.string()) for column in context),
        rng.random((impressions, PROFILE_SIZE)),
    )


@contextmanager
def timed(seconds):
    start = time.process_time()
    yield
    seconds.append(time.process_time() - start)


def build(project, log):
    """CPU seconds to snapshot the log, to retrieve a fifth of it, and to materialise it."""
    asked = Observed(*(getattr(log, one.name)[: len(log.timestamp) // 5] for one in fields(log)))
    seconds, start = [], time.process_time()
    with snapshots_of(log, project.settings) as snapshots:
        seconds.append(time.process_time() - start)
        with timed(seconds):
            snapshots.at(asked)
        with timed(seconds):
            publish(project, snapshots)
    return seconds


def read_by_feast(store, features, seed, category):
    key = {"darwo_seed_item_id": seed, "darwo_marketplace": "0", "darwo_category": category}
    return store.get_online_features(features, [key], full_feature_names=True).to_dict()


def read_costs(project, log):
    """CPU microseconds for a seed item's and a category's history: darwo's read, then Feast's."""
    online, store = Online(project), FeatureStore(str(project.root), repo_config(project, 1))
    features = [f"{v.name}:{f.name}" for v in store.list_feature_views() for f in v.features]
    keys = list(zip(log.seed_item_id[:READS].tolist(), log.category[:READS].tolist(), strict=True))
    seconds = []
    for read in (
        lambda seed, category: online.read([seed], [("0", category)]),
        partial(read_by_feast, store, features),
    ):
        read(*keys[0])
        with timed(seconds):
            for key in keys:
                read(*key)
    return 1e6 * np.array(seconds) / READS


def print_builds():
    print(
        "| Impressions | Seed items | Snapshot, s | Retrieve a fifth, s | Materialise, s | Peak |"
    )
    print("|--:|--:|--:|--:|--:|--:|")
    for impressions, seeds in ((100_000, 12_000), (1_000_000, 120_000)):
        with TemporaryDirectory() as folder:
            seconds = build(Project.open(folder), random_log(impressions, seeds))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        cells = " | ".join(f"{part:.1f}" for part in seconds)
        print(f"| {impressions:,} | {seeds:,} | {cells} | {peak:.1f} GiB |")


def print_read(name, folder):
    project, log = Project.open(folder), random_log(20_000, 5000)
    build(project, log)
    ours, feast = read_costs(project, log)
    print(f"| {name} | {ours:.0f} | {feast:.0f} | {feast / ours:.1f}x |")


def main():
    print("| Online store | darwo's read, µs | `get_online_features`, µs | Ratio |")
    print("|---|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        print_read("SQLite", Path(folder, "sqlite"))
        if shutil.which("redis-server"):
            with Redis(folder) as server:
                server.configure(Path(folder, "redis"))
                print_read("Redis", Path(folder, "redis"))
    print()
    print_builds()


if __name__ == "__main__":
    main()

"""Offline, online and served features are the same numbers."""

import time

import httpx
import numpy as np
import pandas as pd
from feast import FeatureStore

from darwo.feature_repo.config import repo_config
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.ranking.aggregates import AGGREGATE_NAMES
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.registry.models import Registry
from darwo.serving.launch import launch


def offline_histories(store, view, keys, at):
    names = [*AGGREGATE_NAMES, "response", "impressions"]
    asked = keys.add_prefix("darwo_").assign(event_timestamp=at, row=range(len(keys)))
    found = store.get_historical_features(asked, [f"{view}:{name}" for name in names]).to_df()
    return np.array([np.hstack([*row, 0]) for row in found.sort_values("row")[names].to_numpy()])


def test_offline_online_and_served_features_agree(trained_folder, trained_project):
    (trained_project.root / "darwo.toml").write_text(
        "[serving]\npush_features = true\nflush_seconds = 0.1\nfeature_timeout_seconds = 5\n"
    )
    project = Project.open(trained_project.root)
    store = FeatureStore(str(project.root), repo_config(project, 1))
    log = pd.read_parquet(trained_folder / "log.parquet")
    end = log.timestamp.max() + pd.Timedelta(seconds=1)
    seeds = log[["seed_item_id"]].drop_duplicates().tail(100)
    categories = log[["marketplace", "category"]].drop_duplicates().tail(30)

    by_seed = offline_histories(store, "darwo_seed_history", seeds, end)
    by_category = offline_histories(store, "darwo_category_history", categories, end)
    online = Online(project).read(list(seeds.seed_item_id), list(map(tuple, categories.values)))
    np.testing.assert_array_equal(
        np.vstack([*online[0], *online[1]])[:, :-1], np.vstack([by_seed, by_category])[:, :-1]
    )

    weigher = WeightOnlyDecider(Registry(project).load("1"))
    expected = [weigher.weigh(None, history, None).weight for history in by_seed]
    for history, marketplace in zip(by_category, categories.marketplace, strict=True):
        expected.append(weigher.weigh(None, None, history, marketplace).weight)
    assert len(set(expected)) > 1, "the model ignores its features, so this would show nothing"

    first = log[log.impression_id == log.impression_id[0]]
    candidates = first[["price", "ptr", "ad_rate"]].to_dict("list")
    with launch(project) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        asked = [*seeds.to_dict("records"), *categories.to_dict("records")]
        assert [client.post("/weight", json=one).json()["weight"] for one in asked] == expected

        request = {
            "seed_item_id": "new",
            "candidates": candidates | {"item_id": list(first.item_id)},
        }
        client.post("/rerank", json=request).raise_for_status()
        deadline = time.monotonic() + 120
        while (pushed := Online(project).read(["new"], [])[0][0]) is None:
            assert time.monotonic() < deadline, "nothing was pushed"
            time.sleep(0.1)

    features = [f"darwo_recall_set:{name}" for name in AGGREGATE_NAMES]
    on_demand = store.get_online_features(features, [candidates]).to_dict()
    np.testing.assert_allclose(pushed[:16], [on_demand[name][0] for name in AGGREGATE_NAMES])

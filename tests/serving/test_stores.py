"""The running service, while its online store and its disk change or fail."""

import time
from dataclasses import replace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from darwo.feature_repo.history import DAY, Observed, now
from darwo.feature_repo.online import Online
from darwo.feature_repo.publish import publish
from darwo.feature_repo.snapshots import snapshots_of
from darwo.ranking.weight_only import WeightOnlyDecider
from tests.projects import simulated
from tests.serving.harness import (
    copy_of,
    darwo_serve,
    eventually,
    impression,
    next_outcomes,
    statuses,
    traffic,
)

SETTINGS = "[serving]\nfeature_cache_seconds = 0\nflush_seconds = 0.2\n"


@pytest.fixture(scope="module")
def project(trained, tmp_path_factory):
    settings = f"{SETTINGS}feature_timeout_seconds = 30\ndecision_log = 'decisions'"
    return copy_of(trained, tmp_path_factory.mktemp("stores"), settings)


@pytest.fixture(scope="module")
def served(project):
    with darwo_serve(project, errors=project.root / "errors.txt") as served:
        yield served


@pytest.fixture
def stored_weight(project, ranker):
    """What the model makes of the online store as it is now."""

    def weigh(page):
        group = page.get("marketplace", ""), page.get("category", "")
        [seed], [category] = Online(project).read([page["seed_item_id"]], [group])
        weight = WeightOnlyDecider(ranker.model).weigh(None, seed, category, group[0]).weight
        return pytest.approx(weight, rel=1e-3)

    return weigh


def seen(ranker, name, days_ago):
    """Impressions of a seed item and a category that the store does not know yet."""
    observed = Observed.of(simulated(), ranker.model.history_placement)
    names = pa.array([name] * len(observed.timestamp))
    timestamp = np.full(len(names), now() - days_ago * DAY)
    return replace(observed, timestamp=timestamp, seed_item_id=names, category=names)


def page_of(name):
    return {"marketplace": "US", "category": name, "seed_item_id": name}


def test_weight_follows_the_stored_history(served, seeds, stored_weight):
    answers = [served.client.ask("/weight", page) for page in seeds]
    assert [answer["weight"] for answer in answers] == list(map(stored_weight, seeds))
    assert not any(answer["degraded"] for answer in answers)
    assert len({answer["weight"] for answer in answers if answer["source"] == "regressor"}) > 1
    for page in (page | {"seed_item_id": "new"} for page in seeds):
        assert served.client.ask("/weight", page)["weight"] == stored_weight(page)


def test_missing_and_expired_features_give_the_fixed_weight(served, project, ranker):
    Online(project).push(seen(ranker, "expired", days_ago=91))
    for name in ("expired", "missing"):
        answer = served.client.ask("/weight", page_of(name))
        assert (answer["source"], answer["degraded"]) == ("fixed", False)
        fixed = WeightOnlyDecider(ranker.model).weigh(None, None, None, "US")
        assert answer["weight"] == fixed.weight


def test_a_late_push_does_not_expire_fresh_features(served, project, ranker, stored_weight):
    online, page = Online(project), page_of("late")
    online.push(seen(ranker, "late", days_ago=0))
    with traffic(served.client.url, "/weight", [page]) as outcomes:
        online.push(seen(ranker, "late", days_ago=200))
        assert next_outcomes(outcomes)[-1].answer["weight"] == stored_weight(page)
    assert {one.answer["source"] for one in outcomes} == {"regressor"}


def test_materialising_disturbs_no_request_and_changes_no_answer(served, project, ranker, seeds):
    pages = [*seeds, page_of("published")]
    before = [served.client.ask("/weight", page) for page in pages]
    with (
        snapshots_of(seen(ranker, "published", days_ago=1000), project.settings) as snapshots,
        traffic(served.client.url, "/weight", seeds) as outcomes,
    ):
        for _ in range(2):
            publish(project, snapshots, "2")
        next_outcomes(outcomes)
    assert all(one.answer in before and not one.answer["degraded"] for one in outcomes)
    assert [served.client.ask("/weight", page) for page in pages] == before
    assert Online(project).read(["published"], [], "2")[0][0] is not None


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux to limit another process's files")
def test_a_full_disk_fails_no_request_and_dropped_rows_are_counted(served, project):
    def rows(kind):
        return served.client.metric(f"darwo_{kind}_rows_total", sink="decision log")

    [worker] = served.workers
    unlimited = worker.rlimit(psutil.RLIMIT_FSIZE)
    with traffic(served.client.url, "/rerank", [impression(size=10)]) as outcomes:
        eventually(lambda: rows("written"))
        worker.rlimit(psutil.RLIMIT_FSIZE, (2000, unlimited[1]))
        eventually(lambda: rows("dropped"))
        worker.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        written = rows("written")
        eventually(lambda: rows("written") > written)
    assert statuses(outcomes) == {200}
    eventually(lambda: rows("written") + rows("dropped") == 10 * len(outcomes))
    assert ds.dataset(project.root / "decisions").count_rows() == rows("written")
    assert list(project.root.glob("decisions/*/.*")) == []
    assert "decision log is dropping rows" in (project.root / "errors.txt").read_text()


def test_workers_finish_the_log_and_end_when_the_supervisor_is_killed(served, project):
    workers = served.workers
    served.client.ask("/rerank", impression(impression_id="last"))
    served.process.kill()
    eventually(lambda: not any(map(is_alive, workers)))
    assert ds.dataset(project.root / "decisions").count_rows(ds.field("impression_id") == "last")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_redis_frozen_killed_and_back(trained, redis_server, tmp_path):
    project = copy_of(trained, tmp_path, f"{SETTINGS}push_features = true")
    redis_server.configure(project.root)
    page, errors = page_of("live"), tmp_path / "errors.txt"

    def assert_degraded():
        eventually(lambda: weights[-1].answer["degraded"])
        during = next_outcomes(weights, 50)
        assert {(one.answer["source"], one.answer["degraded"]) for one in during} == {
            ("fixed", True)
        }
        # Each would take a second if it waited for Redis. The benchmark has the slowest.
        assert np.median([one.seconds for one in during]) < 0.1
        assert np.median([one.seconds for one in next_outcomes(slates)]) < 0.1

    def assert_healthy():
        since = time.monotonic()
        eventually(lambda: weights[-1].started > since and weights[-1].answer["source"] != "fixed")

    with (
        darwo_serve(project, errors=errors) as served,
        traffic(served.client.url, "/rerank", [impression(**page)], threads=1) as slates,
        traffic(served.client.url, "/weight", [page], threads=1) as weights,
    ):
        assert_healthy()  # Redis started empty, so these features were pushed by /rerank.
        with redis_server.frozen():
            assert_degraded()
        assert_healthy()
        redis_server.kill()
        assert_degraded()
        eventually(lambda: served.client.metric("darwo_dropped_rows_total", sink="feature push"))
        assert served.client.get("/readyz").is_success
        redis_server.start()
        assert_healthy()
        assert served.client.metric("darwo_degraded_total") >= 100
    assert statuses(slates) == statuses(weights) == {200}
    assert all(one.answer == slates[0].answer for one in slates)
    assert "/weight is degraded" in errors.read_text()
    assert redis_server.password not in errors.read_text()

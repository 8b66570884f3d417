import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml
from feast import FeatureStore

from darwo.errors import InputError, StoreError
from darwo.feature_repo.config import set_family, store_requirements
from darwo.feature_repo.export import export
from darwo.feature_repo.history import DAY, Observed, now
from darwo.feature_repo.online import Online
from darwo.feature_repo.publish import rehearse
from darwo.project import Project
from darwo.ranking.profile import STAMP
from darwo.settings.schema import Settings
from tests.feature_repo.observations import (
    CATEGORIES,
    SEEDS,
    YEAR_2011,
    assert_same,
    history,
    observed,
    of_category,
    of_seed,
    published,
    spread,
)
from tests.servers import FeatureServer

MINUTES = 10 / 1440
MUGS = ("US", "mugs")


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def project(request, tmp_path):
    if request.param == "redis":
        request.getfixturevalue("redis_server").configure(tmp_path / "project")
    elif request.param == "postgres":
        online = request.getfixturevalue("postgresql_server").online_store()
        config = {"project": f"p{secrets.token_hex(4)}", "registry": "r.db", "online_store": online}
        (tmp_path / "project").mkdir()
        (tmp_path / "project" / "feature_store.yaml").write_text(yaml.safe_dump(config))
    return Project.open(tmp_path / "project")


def assert_holds(project, log, at=None, history_set=""):
    at = at or log.timestamp.max()
    seeds, categories = Online(project).read([*SEEDS, "unseen"], CATEGORIES, history_set)
    for seed, found in zip([*SEEDS, "unseen"], seeds, strict=True):
        assert_same(found, history(log, of_seed(log, seed), at), MINUTES)
    for key, found in zip(CATEGORIES, categories, strict=True):
        assert_same(found, history(log, of_category(log, key), at), MINUTES)


def test_an_old_log_is_live_until_its_ttl_and_training_again_revives_it(project, monkeypatch):
    log = published(project, spread(200, 100))
    assert_holds(project, log)

    later = (now() + 91 * DAY) * 1000
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert Online(project).read(["7"], [MUGS]) == ([None], [None])
    assert_holds(project, published(project, log))


def test_filling_a_set_again_leaves_nothing_of_its_past_and_changes_no_other(project):
    served = published(project, spread(100, 20, random=1), "a_1")
    published(project, observed([now()], ["unseen"], [MUGS]), "a_11")
    older = published(project, spread(100, 20, random=2), "a_11")
    assert_holds(project, older, history_set="a_11")
    Online(project).push(spread(10, 1, now() - DAY), "a_11")
    assert_holds(project, served, history_set="a_1")


def test_pushes_late_and_at_once_add_up_to_the_history_of_all_impressions(project):
    start = now()
    first = observed([start - 1000], ["7"], [MUGS])
    published(project, observed([start], ["other"], [("", "other")]))
    parts = [first, *(spread(40, 3, start - 3 * DAY, random=i) for i in range(6))]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda part: Online(project, timeout=20).push(part), parts))
    assert_holds(project, Observed.concat(parts), at=now())


def test_a_push_continues_an_old_logs_history_and_outlives_a_retraining(project):
    log = published(project, observed([YEAR_2011], ["7"], [MUGS]))
    fresh = observed([now()], ["7"], [MUGS], random=1)
    Online(project).push(fresh)
    published(project, log, "2")
    (found,), _ = Online(project).read(["7"], [])
    np.testing.assert_allclose(found[:-2], (log.profile[0] + fresh.profile[0]) / 2, rtol=1e-2)
    assert found[-2] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("start", [50_000 * DAY, 2 * DAY], ids=["future", "undated"])
def test_a_log_without_true_times_does_not_block_the_next(start, tmp_path):
    project = Project.open(tmp_path)
    published(project, spread(50, 1, start, random=1))
    assert_holds(project, published(project, spread(50, 1, min(start - DAY, YEAR_2011))))


def test_profiles_of_another_placement_replace_a_history_and_never_blend_into_it(tmp_path):
    project = Project.open(tmp_path)
    log, pushed = observed([YEAR_2011], ["7"], [MUGS]), observed([now()], ["7"], [MUGS], random=1)
    pushed.profile[:, STAMP] = 2
    published(project, log)
    Online(project).push(pushed)
    assert_holds(project, pushed)
    assert_holds(project, published(project, log))


def test_past_the_limit_the_seed_items_with_the_most_recent_traffic_go_online(tmp_path, caplog):
    project = Project(tmp_path, Settings(features={"max_online_keys": 2}))
    seeds = ["was busy"] * 4 + ["busy"] * 3 + ["rare"]
    days = np.array([0] * 4 + [50] * 3 + [60])
    published(project, observed(YEAR_2011 + days * DAY, seeds, [MUGS] * 8))
    found, _ = Online(project).read(["was busy", "busy", "rare"], [])
    assert [history is not None for history in found] == [False, True, True]
    assert "2 of 3 keys" in caplog.text


def test_a_missing_store_is_an_error_that_creates_nothing_and_passes(tmp_path):
    project = Project.open(tmp_path)
    online = Online(project)
    with pytest.raises(StoreError, match="darwo train"):
        online.read(["7"], [])
    assert not list(tmp_path.iterdir())
    published(project, observed([YEAR_2011], ["7"], [MUGS]))
    assert online.read(["7"], [])[0][0] is not None


def test_sqlite_is_read_during_a_write_and_a_copy_is_independent(tmp_path):
    project = Project.open(tmp_path / "first")
    log = published(project, spread(50, 1))
    with closing(sqlite3.connect(project.state / "online.db")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert_holds(project, log)

    copy = Project.open(shutil.copytree(project.root, tmp_path / "second"))
    before = {path: path.read_bytes() for path in project.state.iterdir()}
    assert_holds(copy, published(copy, spread(50, 2, random=1)))
    assert {path: path.read_bytes() for path in project.state.iterdir()} == before


def test_redis_frozen_killed_and_back(tmp_path, redis_server):
    redis_server.configure(tmp_path)
    project = Project.open(tmp_path)
    published(project, observed([YEAR_2011], ["7"], [MUGS]))
    online = Online(project, timeout=0.2)
    with redis_server.frozen(), pytest.raises(StoreError, match=r"[Tt]ime") as frozen:
        online.read(["7"], [])
    redis_server.kill()
    with pytest.raises(StoreError, match="refused") as killed:
        online.read(["7"], [])
    assert redis_server.password not in f"{frozen.value}{killed.value}"
    redis_server.start()
    assert online.read(["7"], [])[0][0] is not None


def test_an_export_reads_the_same_elsewhere_and_holds_no_password(project, tmp_path, monkeypatch):
    log = published(project, spread(50, 1))
    variables = export(project, tmp_path / "bento")
    if (own := project.root / "feature_store.yaml").exists():
        password = re.search(r"password[=: ]+(\w+)", own.read_text())[1]
        assert password not in (tmp_path / "bento" / "feature_store.yaml").read_text()
        assert variables == ["DARWO_ONLINE_STORE_PASSWORD"]
        monkeypatch.setenv(variables[0], password)
    else:
        assert variables == []
    shutil.rmtree(project.root)
    assert_holds(Project.open(tmp_path / "bento"), log)


def test_the_time_zone_changes_nothing(tmp_path, monkeypatch):
    project = Project.open(tmp_path)
    log = published(project, spread(50, 1))
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "XYZ-12")
        time.tzset()
        newer = published(project, spread(50, 0.1, log.timestamp.max() + 1, random=1))
    time.tzset()
    assert_holds(project, newer)


def test_a_feature_server_takes_trainings_and_pushes_and_serves_any_set(tmp_path):
    def configured(name, online_store, **features):
        config = {"project": "shop", "registry": str(tmp_path / "registry.db")}
        (tmp_path / name).mkdir()
        text = yaml.safe_dump(config | {"online_store": online_store})
        (tmp_path / name / "feature_store.yaml").write_text(text)
        return Project(tmp_path / name, Settings(features=features))

    team = configured("server", {"type": "sqlite"}, feast_project="shop")
    direct = published(team, spread(50, 1, random=3), "a_1")
    with FeatureServer(team.root) as server:
        project = configured("client", {"type": "remote", "path": server.uri})
        assert_holds(project, direct, history_set="a_1")
        with pytest.raises(StoreError, match="feast apply"):
            rehearse(project)
        (team.root / "ads.py").write_text("from darwo.feature_repo.definitions import *")
        feast = Path(sys.executable).with_name("feast")
        subprocess.run([feast, "apply"], cwd=team.root, check=True, capture_output=True)
        rehearse(project)
        assert not FeatureStore(str(team.root)).list_on_demand_feature_views()

        first, second = (set_family(project, None) + number for number in "12")
        served = published(project, spread(50, 1, random=1), first)
        start = now()
        parts = [observed([start], ["7"], [MUGS]), spread(40, 3, start - 3 * DAY)]
        published(project, parts[0], second)
        Online(project).push(parts[1], second)
        assert_holds(project, served, history_set=first)
        seeds, _ = Online(project).read(["007"], [], second)
        assert_same(seeds[0], history(parts[1], of_seed(parts[1], "007"), now()), MINUTES)
    with pytest.raises(StoreError, match="running"):
        rehearse(project)


def test_postgresql_is_tried_before_the_fit_and_its_driver_is_named(tmp_path, postgresql_server):
    def configured(name="shop", **online):
        store = postgresql_server.online_store() | online
        config = {"project": name, "registry": "r.db", "online_store": store}
        (tmp_path / "feature_store.yaml").write_text(yaml.safe_dump(config))
        return Project.open(tmp_path)

    rehearse(configured())
    assert store_requirements(configured())[0].startswith("feast[postgres]==")
    with pytest.raises(StoreError, match="authentication failed"):
        rehearse(configured(password="wrong"))
    with pytest.raises(InputError, match="shorter"):
        rehearse(configured("a" * 30))

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64

from darwo.errors import InputError, StoreError
from darwo.feature_repo import views
from darwo.feature_repo.config import feast_projects, repo_config
from darwo.feature_repo.export import export
from darwo.feature_repo.history import DAY, now
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.ranking.aggregates import AGGREGATE_NAMES
from darwo.settings.schema import Settings
from tests.feature_repo.observations import published, spread

TEAM = {"project": "shop", "provider": "local", "registry": "data/registry.db"}
TEAM |= {"entity_key_serialization_version": 3}


def configured(folder, settings=None, **config):
    (folder / "feature_store.yaml").write_text(yaml.safe_dump(TEAM | config))
    return Project(folder, Settings(**settings or {}))


def team_view(folder, name="sales"):
    """Keyed by an integer `seed_item_id`, where darwo's ids are text."""
    rows = pd.DataFrame({"seed_item_id": [7], "sold": [3.0], "at": [datetime.now(UTC)]})
    rows.to_parquet(folder / "sales.parquet")
    item = Entity(name="item", join_keys=["seed_item_id"], value_type=ValueType.INT64)
    source = FileSource(path=str(folder / "sales.parquet"), timestamp_field="at")
    view = FeatureView(
        name=name, entities=[item], schema=[Field(name="sold", dtype=Float64)], source=source
    )
    store = FeatureStore(str(folder))
    store.apply([item, view])
    store.write_to_online_store(name, rows)
    return store.get_feature_view(name).to_proto()


def test_feast_apply_works_in_the_repository_and_the_view_gives_the_papers_aggregates(tmp_path):
    source = Path(__file__).parents[2] / "feature_repo"
    repo = shutil.copytree(source, tmp_path / "repo", ignore=shutil.ignore_patterns(".darwo"))
    feast = Path(sys.executable).with_name("feast")
    applied = subprocess.run([feast, "apply"], cwd=repo, capture_output=True, text=True)
    assert applied.returncode == 0, applied.stderr

    store = FeatureStore(str(repo))
    assert {view.name for view in store.list_all_feature_views()} == {
        "darwo_seed_history",
        "darwo_category_history",
        "darwo_recall_set",
    }
    view = store.get_on_demand_feature_view("darwo_recall_set")
    assert view.feature_transformation.udf.__code__.co_filename == "<string>", "rebuilt by dill"

    request = dict(
        zip(
            ("price", "ptr", "ad_rate"),
            np.random.default_rng(0).random((3, 8)).tolist(),
            strict=True,
        )
    )
    features = [f"darwo_recall_set:{name}" for name in AGGREGATE_NAMES]
    found = store.get_online_features(features, [request]).to_dict()
    assert found["recall_size"] == [8]
    for name in AGGREGATE_NAMES[1:]:
        column, _, statistic = name.rpartition("_")
        assert found[name] == [pytest.approx(getattr(np, statistic)(request[column]))]


def test_feasts_own_retrieval_materialisation_and_push_agree_with_darwo(tmp_path):
    project = Project.open(tmp_path)
    log = published(project, spread(80, 5))
    (ours,), _ = Online(project).read(["007"], [])
    store = FeatureStore(str(tmp_path), repo_config(project, 1))
    features = [f"darwo_seed_history:{name}" for name in AGGREGATE_NAMES]
    key = {"darwo_seed_item_id": "007"}

    end = pd.Timestamp(log.timestamp.max() + 1, unit="us", tz="UTC")
    offline = store.get_historical_features(
        pd.DataFrame([key | {"event_timestamp": end}]), features
    )
    np.testing.assert_array_equal(offline.to_df().loc[0, list(AGGREGATE_NAMES)], ours[:16])

    rows = pd.read_parquet(project.state / "darwo_seed_history.parquet")
    store.push("darwo_seed_history_push", rows.tail(1).assign(**key, recall_size=123.0))
    assert Online(project).read(["007"], [])[0][0][0] == 123

    store.materialize(datetime(2000, 1, 1, tzinfo=UTC), datetime.now(UTC))
    online = store.get_online_features(features, [key]).to_dict()
    np.testing.assert_array_equal([online[name][0] for name in AGGREGATE_NAMES], ours[:16])
    np.testing.assert_array_equal(Online(project).read(["007"], [])[0][0][:-1], ours[:-1])


def stores_of(kind, folder, request):
    if kind == "files":
        return {}
    server = request.getfixturevalue("redis_server")
    address = f"127.0.0.1:{server.port},password={server.password}"
    return {
        "online_store": {"type": "redis", "connection_string": address},
        "registry": {"registry_type": "sql", "path": f"sqlite:///{folder}/registry.db"},
    }


@pytest.mark.parametrize("stores", ["files", "redis and sql"])
def test_joining_a_project_leaves_its_views_and_their_values_untouched(stores, tmp_path, request):
    project = configured(tmp_path, **stores_of(stores, tmp_path, request))
    before, text = team_view(tmp_path), (tmp_path / "feature_store.yaml").read_text()
    for _ in range(2):
        published(project, spread(30, 1))

    store = FeatureStore(str(tmp_path))
    assert len(store.list_all_feature_views()) == 1
    assert store.get_feature_view("sales").to_proto() == before
    assert store.get_online_features(["sales:sold"], [{"seed_item_id": 7}]).to_dict()["sold"] == [3]
    assert (tmp_path / "feature_store.yaml").read_text() == text
    assert Online(project).read(["7"], [])[0][0] is not None


def feast_apply(folder, definitions="# None.\n"):
    (folder / "repository.py").write_text(definitions)
    feast = Path(sys.executable).with_name("feast")
    applied = subprocess.run([feast, "apply"], cwd=folder, capture_output=True, text=True)
    assert applied.returncode == 0, applied.stderr


def in_format_1(project, monkeypatch):
    """As release 0.1.0 published: in the team's own project, with the on-demand view."""
    settings = Settings(features={"feast_project": "shop", "on_demand_view": True})
    with monkeypatch.context() as patch:
        patch.setitem(views._TAGS, views.FORMAT_TAG, "1")
        published(Project(project.root, settings), spread(30, 1))


@pytest.mark.parametrize("stores", ["files", "redis and sql"])
def test_histories_outlive_the_upgrade_and_a_teams_apply(stores, tmp_path, request, monkeypatch):
    def stored(history_set):
        seeds, categories = Online(project).read(["7"], [("US", "mugs")], history_set)
        return np.array(seeds + categories)[:, :-1].tolist()

    project = configured(tmp_path, **stores_of(stores, tmp_path, request))
    in_format_1(project, monkeypatch)
    unpushed = stored("")
    Online(project).push(spread(30, 1, now() - DAY))
    before = stored("")
    assert before != unpushed

    published(project, spread(30, 1, random=1), "a_1")
    assert not FeatureStore(str(tmp_path)).list_on_demand_feature_views()
    challenger = stored("a_1")
    feast_apply(tmp_path)
    assert not FeatureStore(str(tmp_path)).list_all_feature_views()
    assert (stored(""), stored("a_1")) == (before, challenger)


def test_a_team_that_asks_gets_every_view_in_its_project_and_can_keep_them(tmp_path):
    (tmp_path / "darwo.toml").write_text("[features]\nfeast_project='shop'\non_demand_view=true")
    configured(tmp_path)
    project = Project.open(tmp_path)
    published(project, spread(30, 1), "a_1")
    assert FeatureStore(str(tmp_path)).get_on_demand_feature_view("darwo_recall_set")
    feast_apply(tmp_path, "from darwo.feature_repo.definitions import *")
    assert FeatureStore(str(tmp_path)).get_feature_view("darwo_seed_history_a_1")
    assert Online(project).read(["7"], [], "a_1")[0][0] is not None


def test_an_old_feast_without_darwo_opens_the_shared_registry(tmp_path, monkeypatch):
    if not (python := os.environ.get("DARWO_OLD_FEAST")):
        pytest.skip("set DARWO_OLD_FEAST to a Python with Feast 0.65 or older: see `make oldest`")
    script = (
        "import sys; sys.modules['darwo'] = None; from feast import FeatureStore\n"
        "FeatureStore('.').list_all_feature_views()"
    )

    def opened():
        return subprocess.run([python, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    registry = {"registry_type": "sql", "path": f"sqlite:///{tmp_path}/registry.db"}
    project = configured(tmp_path, registry=registry)
    in_format_1(project, monkeypatch)
    assert "darwo" in opened().stderr, "the on-demand view harms nobody, so this shows nothing"
    published(project, spread(30, 1), "a_1")
    assert (ended := opened()).returncode == 0, ended.stderr


def test_only_darwos_own_histories_are_exported(tmp_path):
    project = configured(tmp_path)
    team_view(tmp_path, "buyer_category_history")
    published(project, spread(30, 1))
    export(project, tmp_path / "bento")
    (store,) = tmp_path.glob("bento/**/*.db")
    assert b"buyer" not in store.read_bytes()
    (seed,), _ = Online(Project.open(tmp_path / "bento")).read(["7"], [])
    np.testing.assert_array_equal(seed[:-1], Online(project).read(["7"], [])[0][0][:-1])


def test_a_foreign_view_with_darwos_name_is_refused(tmp_path):
    project = configured(tmp_path, {"features": {"feast_project": "shop"}})
    team_view(tmp_path, "darwo_seed_history")
    before = (tmp_path / "data" / "registry.db").read_bytes()
    with pytest.raises(InputError, match="did not create"):
        published(project, spread(5, 1))
    assert (tmp_path / "data" / "registry.db").read_bytes() == before
    published(
        Project(tmp_path, Settings(model_name="ads-eu", features=project.settings.features)),
        spread(5, 1),
    )


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    project = Project.open(tmp_path)
    published(project, spread(5, 1))
    monkeypatch.setattr(views, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="Upgrade darwo"):
        published(project, spread(5, 1))


def test_a_warehouse_project_is_not_given_views_that_it_cannot_materialise(tmp_path):
    project = configured(tmp_path, offline_store={"type": "bigquery", "dataset": "features"})
    published(project, spread(30, 1))
    assert feast_projects(project) == ["shop_darwo"]
    assert Online(project).read(["7"], [])[0][0] is not None


def test_embedded_ignores_the_projects_file(tmp_path):
    published(configured(tmp_path, {"embedded": True}), spread(5, 1))
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("online_store: {password: hunter2", "line 3"),
        ("online_store: {type: redis, connection_string: '${UNSET_ADDRESS}'}", "UNSET_ADDRESS"),
        ("online_store: {type: redis, pasword: hunter2}", "pasword"),
        ("online_store: {type: reddis}", "reddis"),
        ("online_store: null", "no online store"),
    ],
)
def test_a_faulty_file_is_named_without_its_password(text, cause, tmp_path):
    (tmp_path / "feature_store.yaml").write_text(f"project: shop\nregistry: r.db\n{text}")
    with pytest.raises((InputError, StoreError), match=cause) as error:
        Online(Project.open(tmp_path))
    assert "feature_store.yaml" in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("online", "variables"),
    [
        (
            {"connection_string": "h:1,password=hunter2&; hunter2,db=1"},
            ["DARWO_ONLINE_STORE_PASSWORD"],
        ),
        (
            {"connection_string": "mongodb://me:hunter2@/hunter2@h/db"},
            ["DARWO_ONLINE_STORE_PASSWORD"],
        ),
        ({"password": "hunter2"}, ["DARWO_ONLINE_STORE_PASSWORD"]),
        ({"connection_string": "h:1,password=${OWN}"}, ["OWN"]),
    ],
)
def test_no_password_is_exported(online, variables, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN", "hunter2")
    registry = {"registry_type": "sql", "path": "postgresql://me:hunter2@h/db"}
    project = configured(tmp_path, online_store={"type": "redis"} | online, registry=registry)
    assert export(project, tmp_path / "bento") == variables
    assert "hunter2" not in (tmp_path / "bento" / "feature_store.yaml").read_text()

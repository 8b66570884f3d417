import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

import darwo
from darwo.registry.models import Registry
from tests.feature_repo.observations import published, spread
from tests.projects import register
from tests.servers import free_port


def problems(cli, folder):
    ended = cli("doctor", "--project", folder, "--json")
    report = json.loads(ended.stdout)
    found = {one["check"]: one["detail"] for one in report["checks"] if one["status"] != "ok"}
    assert ended.returncode == (not report["ok"])
    return found


def test_an_empty_project_is_told_to_train_and_gets_no_state(cli, tmp_path):
    ended = cli("doctor", "--project", tmp_path)
    assert ended.returncode == 1
    assert "Run `darwo train LOG`, then `darwo promote`" in ended.stdout
    assert not list(tmp_path.iterdir())


def test_a_sound_project_passes_and_each_fault_is_named(cli, project):
    Registry(project).crown(register(project))
    published(project, spread(20, 1))
    assert problems(cli, project.root) == {}
    assert cli("doctor", "--project", project.root).returncode == 0

    for stored in project.state.rglob("model.json"):
        stored.write_text("{")
    with closing(sqlite3.connect(project.state / "online.db")) as connection:
        connection.execute("DROP TABLE darwo_darwo_category_history")
    found = problems(cli, project.root)
    assert "model.json is damaged" in found["champion"]
    assert "no such table" in found["online store"]
    assert "darwo train" in found["online store"]


def test_servers_that_are_empty_or_down(cli, project, redis_server, monkeypatch):
    redis_server.configure(project.root)
    published(project, spread(20, 1))
    assert problems(cli, project.root).keys() == {"champion"}
    redis_server.client().flushall()
    assert "darwo train" in problems(cli, project.root)["online store"]

    redis_server.kill()
    uri = f"http://me:{redis_server.password}@127.0.0.1:{free_port()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    found = problems(cli, project.root)
    assert "MLFLOW_TRACKING_URI" in found["mlflow"]
    assert "refused" in found["feast"]
    assert redis_server.password not in str(found)


def test_no_store_changes_not_even_an_old_or_an_empty_one(cli, project, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    Registry(project).crown(register(project))
    published(project, spread(20, 1))
    moved = shutil.move(project.root, tmp_path / "moved")
    before = files()
    assert darwo.doctor(moved).ok
    assert files() == before

    for name in ("feast.db", "mlflow.db"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute("CREATE TABLE theirs (id)")
    (moved / "feature_store.yaml").write_text(
        f"project: shop\nregistry: {{registry_type: sql, path: 'sqlite:///{tmp_path}/feast.db'}}"
    )
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    before = files()
    assert problems(cli, moved).keys() == {"champion", "online store"}
    assert files() == before


@pytest.mark.parametrize(("store", "extra"), [("dynamodb", "aws"), ("cassandra", "cassandra")])
def test_the_package_that_a_store_needs_is_named(store, extra, tmp_path, monkeypatch):
    for driver in ("boto3", "aiobotocore", "cassandra"):
        monkeypatch.setitem(sys.modules, driver, None)
    config = f"project: shop\nregistry: r.db\nonline_store: {{type: {store}}}"
    (tmp_path / "feature_store.yaml").write_text(config)
    checkup = darwo.doctor(tmp_path)
    assert f"pip install 'feast[{extra}]" in checkup.to_frame().set_index("check").detail["feast"]
    assert not checkup.ok

import json
import sqlite3
from contextlib import closing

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

    next(project.state.rglob("model.json")).write_text("{")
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

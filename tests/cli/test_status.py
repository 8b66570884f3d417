import json
import subprocess
import sys

from darwo.evaluation.judging import evaluate
from darwo.registry.models import Registry
from tests.projects import plain_model, register, simulated


def test_an_empty_project_gets_no_state(cli, tmp_path):
    status = json.loads(cli("status", "--project", tmp_path, "--json").stdout)
    assert (status["champion"], status["challenger"]) == (None, None)
    assert not list(tmp_path.iterdir())


def test_the_embedded_registry_is_read_without_any_framework(project):
    register(project)
    command = [sys.executable, "-X", "importtime", "-m", "darwo", "status", "--json"]
    ended = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    assert json.loads(ended.stdout)["challenger"] == "1"
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"mlflow", "feast", "bentoml", "numba"}


def test_it_shows_the_aliases_and_what_they_earned(cli, project):
    for _ in range(2):
        Registry(project).crown(register(project))
    register(project)
    status = json.loads(cli("status", "--project", project.root, "--json").stdout)
    assert [status[name] for name in ("previous_champion", "champion", "challenger")] == [*"123"]
    assert status["tracking_uri"] == f"sqlite:///{project.state}/mlflow.db"

    rows = [line.split() for line in cli("status", "--project", project.root).stdout.splitlines()]
    assert rows[2][:3] + rows[2][4:] == ["champion", "2", "fixed", *["+0.00%"] * 4]


def test_a_challenger_that_failed_the_gate_is_not_advised(cli, project):
    registry, model = Registry(project), plain_model()
    with registry.tracking.run("test") as run:
        registry.register(model, run, simulated(), evaluate(model, simulated()), passed_gate=False)
    _, _, row, _, advice = cli("status", "--project", project.root).stdout.splitlines()
    assert row.split()[-1] == "failed"
    assert "failed the gate" in advice


def test_a_password_is_not_shown(cli, mlflow_server, postgresql_server, tmp_path, monkeypatch):
    database = postgresql_server
    with_password = mlflow_server.uri.replace("//", f"//me:{database.password}@")
    for uri in (database.uri, with_password):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        ended = cli("status", "--project", tmp_path, "--json")
        assert json.loads(ended.stdout)["tracking_uri"] == uri.replace(database.password, "***")

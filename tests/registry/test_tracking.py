import sqlite3
from contextlib import closing

import mlflow
import pytest

from darwo.errors import StoreError
from darwo.project import Project
from darwo.registry.tracking import Tracking
from darwo.settings.schema import Settings
from tests.servers import free_port


def test_runs_nest_and_end_as_their_work_did(project, tmp_path):
    tracking = Tracking(project)
    (tmp_path / "report.html").write_text("<p>")
    with tracking.run("train", params={"policy": "ols"}) as parent:
        parent.log(metrics={"r2": 0.3})
        parent.log_file(tmp_path / "report.html")
        with pytest.raises(ZeroDivisionError), tracking.run("ols", parent) as failed:
            raise ZeroDivisionError
        with pytest.raises(KeyboardInterrupt), tracking.run("gbt", parent.id) as killed:
            raise KeyboardInterrupt

    runs = [tracking.client.get_run(run.id) for run in (parent, failed, killed)]
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED", "KILLED"]
    assert (runs[0].data.params, runs[0].data.metrics) == ({"policy": "ols"}, {"r2": 0.3})
    assert {run.data.tags["mlflow.parentRunId"] for run in runs[1:]} == {parent.id}
    assert [file.read_text() for file in project.state.rglob("report.html")] == ["<p>"]


def test_the_callers_run_and_experiment_of_the_same_name_are_left_alone(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Tracking(project).uri)
    tracking = Tracking(Project(project.root, Settings(model_name="theirs")))
    experiment = tracking.client.create_experiment("theirs")
    with mlflow.start_run(experiment_id=experiment) as active:
        with tracking.run("train") as run:
            run.log(metrics={"r2": 0.3})
        assert mlflow.active_run().info.run_id == active.info.run_id
    (theirs,) = tracking.client.search_runs([experiment])
    assert theirs.data.metrics == {}
    assert tracking.client.get_experiment(tracking.experiment_id).name == "theirs (darwo)"


def test_the_global_tracking_uri_is_not_set(project):
    before = mlflow.get_tracking_uri()
    with Tracking(project).run("train"):
        assert (mlflow.get_tracking_uri(), mlflow.active_run()) == (before, None)


def test_a_deleted_experiment_is_named(project):
    tracking = Tracking(project)
    tracking.client.delete_experiment(tracking.experiment_id)
    with pytest.raises(StoreError, match="experiments restore"):
        Tracking(project).find_experiment()


def test_embedded_ignores_the_environment(project, monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    tracking = Tracking(Project(project.root, Settings(embedded=True)))
    assert tracking.find_experiment()
    assert tracking.client.search_registered_models() == []


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2", "mysql+pymysql", "htp"])
def test_a_dead_server_fails_at_once_and_its_password_is_not_shown(scheme, project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:hunter2@127.0.0.1:{free_port()}")
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", raising=False)
    with pytest.raises(StoreError, match=r"me:\*\*\*@127") as error:
        Tracking(project).find_experiment()
    assert "hunter2" not in str(error.value)
    assert error.value.__suppress_context__
    assert sum(waits) < 3


def test_a_teams_older_database_is_not_migrated(project, tmp_path, monkeypatch):
    database = project.state / "mlflow.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("DROP TABLE logged_model_tags")
        connection.execute("UPDATE alembic_version SET version_num = '0584bdc529eb'")
    before = database.read_bytes()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    with pytest.raises(StoreError, match="out-of-date"):
        Tracking(Project.open(tmp_path)).find_experiment()
    assert database.read_bytes() == before


def test_a_damaged_database_is_named(project):
    (project.state / "mlflow.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match=r"mlflow\.db failed: .*file is not a database"):
        Tracking(project).find_experiment()


def test_the_experiment_can_have_a_name_of_its_own(project):
    tracking = Tracking(Project(project.root, Settings(experiment_name="/Shared/ads")))
    assert tracking.client.get_experiment(tracking.experiment_id).name == "/Shared/ads"

"""The main job from end to end, which `make oldest` runs on the oldest Feast and MLflow."""

import mlflow
import pandas as pd
import pytest

import darwo
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table
from tests.serving.harness import darwo_serve, eventually, impression


@pytest.mark.parametrize("stores", ["embedded", "a team's"])
def test_train_promote_serve_retrain_and_roll_back(stores, tmp_path, request, monkeypatch):
    def train(seed):
        write_table(tmp_path / "log.parquet", simulate(700, seed))
        return darwo.train(tmp_path / "log.parquet", policy="priced", project=tmp_path).version

    def histories():
        history_set = darwo.load(project=tmp_path).model.weight_only.history_set
        _, found = Online(project).read([], groups, history_set)
        return [history[:-1].tolist() for history in found if history is not None]

    if stores != "embedded":
        request.getfixturevalue("redis_server").configure(tmp_path)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("mlflow_server").uri)
    (tmp_path / "darwo.toml").write_text("model_name = 'whole'")
    project = Project.open(tmp_path)
    darwo.promote(train(0), force=True, project=tmp_path)
    log = pd.read_parquet(tmp_path / "log.parquet")
    groups = list(log.groupby(["marketplace", "category"]).groups)[:10]
    served_first = histories()
    assert len(served_first) == len(groups)

    assert train(1) == "2"
    assert histories() == served_first
    darwo.promote(force=True, project=tmp_path)
    assert histories() != served_first
    with darwo_serve(project, errors=tmp_path / "errors.txt") as served:
        assert served.client.ask("/rerank", impression())["model_version"] == "2"
        darwo.rollback(project=tmp_path)
        eventually(lambda: served.client.ask("/weight", {})["model_version"] == "1")
    assert histories() == served_first
    assert darwo.doctor(tmp_path).ok

    monkeypatch.setenv("MLFLOW_TRACKING_URI", darwo.status(project=tmp_path).tracking_uri)
    scored = mlflow.pyfunc.load_model("models:/whole@champion").predict(log.head(500))
    pd.testing.assert_frame_equal(scored, darwo.load(project=tmp_path).score(log.head(500)))

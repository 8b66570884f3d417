"""Following MLflow, and doing without it."""

import pytest

from darwo import InputError
from darwo.errors import StoreError
from darwo.project import Project
from darwo.registry.models import Registry
from darwo.registry.stored import MODEL_FILE
from darwo.serving.routing.follower import Follower
from darwo.settings.schema import Settings
from tests.projects import register
from tests.serving.harness import (
    darwo_serve,
    eventually,
    impression,
    next_outcomes,
    serving,
    statuses,
    traffic,
)


def with_serving(project, **settings):
    return Project(project.root, Settings(serving=settings))


def crowned(project, model=None):
    version = register(project, model)
    Registry(project).crown(version)
    return version


def test_mlflow_down_stops_neither_serving_nor_a_restart(mlflow_server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri)
    (tmp_path / "darwo.toml").write_text('model_name = "outage"')
    project, errors = Project.open(tmp_path), tmp_path / "errors.txt"
    crowned(project)
    with serving(project) as first, traffic(first.url, "/rerank", [impression()]) as outcomes:
        with mlflow_server.frozen():
            next_outcomes(outcomes, 100)
            with darwo_serve(project, errors=errors, MLFLOW_HTTP_REQUEST_TIMEOUT="1") as second:
                assert second.client.ask("/rerank", impression()) == outcomes[0].answer
                assert "last good champion" in errors.read_text()
        newer = crowned(project)
        eventually(lambda: outcomes[-1].answer["model_version"] == newer)
    assert statuses(outcomes) == {200}


def test_a_broken_champion_gives_way_to_the_last_good_one(project):
    follower = Follower(project)
    crowned(project)
    follower.remember(follower.routing())
    before = set(project.state.rglob(MODEL_FILE))
    crowned(project)
    [stored] = set(project.state.rglob(MODEL_FILE)) - before
    stored.write_text("{}")
    assert Follower(project).lineup_or_last_good().champion.version == "1"


def test_another_registrys_champion_is_not_a_last_good_one(project, monkeypatch):
    crowned(project)
    follower = Follower(project)
    follower.remember(follower.routing())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.root}/other.db")
    (project.root / "other.db").write_text("not a database")
    with pytest.raises(StoreError):
        Follower(project).lineup_or_last_good()


def test_a_stored_experiment_is_resumed_only_under_its_own_settings(project):
    crowned(project)
    register(project)
    follower = Follower(with_serving(project, challenger_share=0.5))
    follower.remember(follower.routing())
    (project.state / "mlflow.db").write_text("not a database")
    for share, experiment in ((0.5, "v1/v2"), (0.1, None), (0, None)):
        restarted = Follower(with_serving(project, challenger_share=share))
        assert restarted.lineup_or_last_good().experiment == experiment


def test_a_missing_study_stops_a_start_but_not_a_promotion(project):
    crowned(project)
    follower = Follower(with_serving(project, study="absent"))
    with pytest.raises(InputError, match="absent"):
        follower.lineup_or_last_good()
    assert follower.routing(strict=False).champion.version == "1"


def test_promoting_the_challenger_ends_the_test(project):
    crowned(project)
    assert Follower(with_serving(project, challenger_share=0.5)).routing().arms == ()

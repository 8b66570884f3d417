"""Following MLflow, and doing without it."""

import pytest

from darwo import InputError
from darwo.api import rollout
from darwo.errors import StoreError
from darwo.project import Project
from darwo.ranking.model import Rule
from darwo.registry.models import Registry
from darwo.registry.promotion import promote, rollback
from darwo.registry.stored import MODEL_FILE
from darwo.registry.studies import Studies
from darwo.registry.study import Asked, Plan
from darwo.serving.routing.follower import Follower
from darwo.settings.schema import Settings
from tests.projects import plain_model, register
from tests.registry.steering import step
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
    assert Follower(project).routing_or_last_good().champion.version == "1"


def test_another_registrys_champion_is_not_a_last_good_one(project, monkeypatch):
    crowned(project)
    follower = Follower(project)
    follower.remember(follower.routing())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.root}/other.db")
    (project.root / "other.db").write_text("not a database")
    with pytest.raises(StoreError):
        Follower(project).routing_or_last_good()


def test_a_stored_experiment_is_resumed_only_under_its_own_settings(project):
    crowned(project)
    register(project)
    follower = Follower(with_serving(project, challenger_share=0.5))
    follower.remember(follower.routing())
    (project.state / "mlflow.db").write_text("not a database")
    for share, experiment in ((0.5, "v1/v2"), (0.1, None), (0, None)):
        restarted = Follower(with_serving(project, challenger_share=share))
        assert restarted.routing_or_last_good().experiment == experiment


def test_a_missing_study_stops_a_start_but_not_a_promotion(project):
    crowned(project)
    follower = Follower(with_serving(project, study="absent"))
    with pytest.raises(InputError, match="absent"):
        follower.routing_or_last_good()
    assert follower.routing(strict=False).champion.version == "1"


def test_promoting_the_challenger_ends_the_test(project):
    crowned(project)
    assert Follower(with_serving(project, challenger_share=0.5)).routing().arms == ()


def arms(follower):
    return {route.arm: route.version for route in follower.routing().arms}


def test_a_challenger_that_failed_the_gate_gets_no_traffic(project):
    crowned(project)
    follower = Follower(with_serving(project, challenger_share=0.5))
    register(project, plain_model(Rule(0.1, fixed_weight=7)))
    assert arms(follower) == {}
    register(project)
    assert arms(follower) == {"challenger": "3", "champion": "1"}


def test_a_rolled_back_version_is_not_the_challengers_arm_again(project):
    crowned(project)
    promote(project, register(project))
    step(project)
    follower = Follower(with_serving(project, challenger_share=0.5))
    assert arms(follower) == {}
    rollback(project, trained=True)
    assert (arms(follower), follower.routing().champion.version) == ({}, "1")


def test_a_test_keeps_its_versions_on_every_server_until_it_is_stopped(project):
    crowned(project)
    register(project)
    first, second = (Follower(with_serving(project, challenger_share=0.5)) for _ in range(2))
    assert arms(first)["challenger"] == "2"
    register(project)
    assert arms(first)["challenger"] == arms(second)["challenger"] == "2"
    assert arms(Follower(project)) == {}

    rollout.stop(project=project.root)
    assert arms(first)["challenger"] == arms(second)["challenger"] == "3"
    rollout.stop(project=project.root)
    assert arms(first) == arms(second) == {}


def test_a_server_that_cannot_write_to_mlflow_still_keeps_its_test(project, monkeypatch):
    def refuse(*arguments):
        raise StoreError("permission denied")

    crowned(project)
    follower = Follower(with_serving(project, challenger_share=0.5))
    for _ in range(2):
        register(project)
        with monkeypatch.context() as patch:
            patch.setattr(Registry, "set_tag", refuse)
            assert arms(follower)["challenger"] == "2"


def test_a_broken_challenger_leaves_the_champion_and_its_holdback(project):
    crowned(project)
    rollout.holdback(0.1, project=project.root)
    before = set(project.state.rglob(MODEL_FILE))
    rollout.start(register(project), share=0.5, project=project.root)
    [stored] = set(project.state.rglob(MODEL_FILE)) - before
    stored.write_text("{}")
    routing = Follower(project).routing()
    assert (routing.champion.version, routing.arms, routing.holdback.share) == ("1", (), 0.1)


def test_a_study_runs_beside_a_holdback_that_keeps_its_filter(project):
    crowned(project, plain_model(quality_thresholds={"quality": 0.2}))
    rollout.holdback(0.1, project=project.root)
    studies = Studies(Registry(project).tracking)
    plan = Plan(bounds={"quality": (0.1, 0.9)}, control={"quality": 0.4}, max_ctr_loss=1)
    studies.extend(studies.start("filter", plan), lambda _: [Asked(1, 1, {"quality": 0.6})])
    rollout.start(study="filter", share=0.5, project=project.root)
    crowned(project, plain_model(quality_thresholds={"quality": 0.3}))
    served = {
        r.arm: r.model.quality_thresholds["quality"] for r in Follower(project).routing().entries
    }
    assert served == {None: 0.3, "control": 0.4, "filter-1": 0.6, "holdback": 0.2}
    shares = {one.arm: one.share for one in rollout.status(project=project.root).arms}
    assert shares == {"control": 0.225, "filter-1": 0.225, "champion": 0.45, "holdback": 0.1}


def test_a_study_whose_threshold_would_filter_nothing_is_refused(project):
    crowned(project, plain_model(marketplaces=("US",)))
    plan = Plan(bounds={"relevance": (0.1, 0.9)}, control={"relevance": 0.4}, max_ctr_loss=1)
    Studies(Registry(project).tracking).start("filter", plan)
    with pytest.raises(InputError, match="no marketplace 'relevance'"):
        Follower(with_serving(project, study="filter")).routing()
    with pytest.raises(InputError, match="no marketplace 'relevance'"):
        rollout.start(study="filter", share=1, project=project.root)

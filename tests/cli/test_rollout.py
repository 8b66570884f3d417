import json

import pytest

from darwo.ranking.model import Rule
from tests.projects import plain_model, register


@pytest.fixture
def run(cli, project):
    return lambda line: cli(*line.split(), "--project", project.root)


@pytest.fixture
def shares(run):
    def after(line="rollout status"):
        done = run(f"{line} --json")
        assert done.returncode == 0, done.stderr
        return {a["arm"]: (a["version"], a["share"]) for a in json.loads(done.stdout)["arms"]}

    return after


def test_from_a_shadow_to_a_champion_with_a_holdback(project, run, shares):
    register(project)
    assert shares("rollout shadow") == {"all": (None, 1), "shadow": ("1", 0)}
    assert "Next: darwo rollout start" in run("status").stdout
    assert shares("rollout start --share 10%") == {"challenger": ("1", 0.1), "control": (None, 0.9)}
    assert shares("rollout ramp --share 0.5") == {"challenger": ("1", 0.5), "control": (None, 0.5)}
    assert "Next: darwo lift" in run("status").stdout
    assert "That ends the test today/v1." in run("promote").stdout
    assert shares("rollout holdback --share 0.2") == {
        "champion": ("1", 0.8),
        "holdback": (None, 0.2),
    }
    assert run("status").stdout.endswith("darwo evaluate LOG\n")

    register(project)
    tested = {"challenger": ("2", 0.2), "champion": ("1", 0.6), "holdback": (None, 0.2)}
    assert shares("rollout start --share 0.25") == tested
    assert max(map(len, run("rollout status").stdout.splitlines())) <= 80
    assert "Running: the test v1/v2 and a holdback of 20%" in run("status").stdout
    assert set(shares("rollout stop")) == {"champion", "holdback"}
    assert "v1/v2.2" in run("rollout start --share 0.1").stdout
    assert set(shares("rollout holdback --share 0")) == {"champion", "challenger"}


def test_a_failed_version_gets_traffic_only_when_forced_by_name(project, run, shares):
    register(project, plain_model(Rule(0.1, fixed_weight=7)))
    for options in ("", "1", "--force", "challenger --force"):
        refused = run(f"rollout start --share 0.5 {options}")
        assert refused.returncode == 1
        assert "darwo rollout start --share 0.5 1 --force" in refused.stderr
    assert shares() == {"all": (None, 1)}
    assert shares("rollout start --share 0.5 1 --force")["challenger"] == ("1", 0.5)


def test_a_scheduled_training_and_promotion_leave_a_test_alone(project, run, shares):
    register(project)
    run("promote")
    register(project)
    tested = shares("rollout start --share 0.1")
    register(project)
    for line in ("promote", "rollout start --share 0.5", "rollout shadow"):
        assert run(line).returncode == 1
    assert shares() == tested

    assert "ends the test" in run("promote 2").stdout
    run("rollback")
    assert shares() == {"champion": ("1", 1)}
    assert "rolled back" not in run("rollout start 2 --share 0.1").stderr
    assert shares()["challenger"] == ("2", 0.1)


def test_shadowing_the_champion_returns_all_traffic_to_todays_ranking(project, run, shares):
    register(project)
    run("promote")
    register(project)
    run("rollout start --share 0.1")
    assert shares("rollout shadow champion") == {"all": (None, 1), "shadow": ("1", 0)}
    assert run("promote").returncode == 1
    behind = {"champion": ("1", 1), "shadow": ("2", 0)}
    assert shares("rollout shadow --control champion") == behind


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("start --share 10", "0.1 is 10%"),
        ("start --share nan", "above 0"),
        ("holdback --share -0.1", "above 0"),
        ("ramp --share 0.5", "No test is running"),
        ("start --share 0.1 --control champion", "no champion"),
        ("start --share 0.1 --study absent", "no study"),
        ("start 9 --share 0.1", "no version 9"),
    ],
)
def test_a_mistake_is_named(project, run, line, cause):
    register(project)
    done = run(f"rollout {line}")
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_an_empty_project_gets_no_state(cli, tmp_path):
    assert "No model yet" in cli("rollout", "status", "--project", tmp_path).stdout
    assert "darwo train" in cli("rollout", "stop", "--project", tmp_path).stderr
    assert not list(tmp_path.iterdir())

"""Steering steps: how they become champion, and how they are rolled back."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import darwo
from darwo.errors import RefusedError
from darwo.project import Project
from darwo.registry import lineage, lock
from darwo.registry.lineage import is_rolled_back, line_of, parent_of, trained_of
from darwo.registry.models import Registry
from darwo.registry.promotion import promote, rollback
from tests.projects import register
from tests.registry.steering import step


@pytest.fixture
def steered(project):
    """Model 1 with step 2, then model 3 with steps 4 and 5."""
    for steps in (1, 2):
        promote(project, register(project))
        for _ in range(steps):
            step(project, data="monday")
    return Registry(project)


def test_a_step_moves_the_champion_alone(steered):
    assert steered.aliases() == {"champion": "5", "challenger": "3"}
    assert steered.earlier_champions() == ["2"]
    assert (parent_of(steered, "5"), trained_of(steered, "5")) == ("4", "3")
    line = line_of(steered, "4")
    assert (list(line), line["5"]["data"]) == (["3", "4", "5"], "monday")


def test_only_the_later_steps_of_a_line_can_be_asked_for(project, steered, monkeypatch):
    monkeypatch.setattr(lineage, "_SHORT_PAGE", 2)
    for _ in range(6):
        step(project)
    assert list(line_of(steered, "11", after=6)) == ["3", "7", "8", "9", "10", "11"]
    assert list(line_of(steered, "11", after=11)) == ["3"]


def test_a_step_from_an_old_champion_registers_nothing(project, steered):
    assert step(project, parent="4") is None
    assert register(project) == "6"


def test_promoting_the_champions_own_model_keeps_its_steps(project, steered):
    assert promote(project).champion == "5"
    assert promote(project, 3).champion == "3"
    assert rollback(project).champion == "5"


def test_rollbacks_undo_each_step_and_then_the_promotion(project, steered):
    assert darwo.status(project=project.root).previous_champion == "4"
    assert rollback(project).champion == "4"
    assert [is_rolled_back(steered, version) for version in "345"] == [False, False, True]
    assert promote(project, 5).previous == "4"
    assert [rollback(project).champion for _ in range(4)] == ["4", "3", "2", "1"]


def test_a_rolled_back_model_stays_out_until_it_is_named(project, steered):
    assert darwo.rollback(trained=True, project=project.root).champion == "2"
    assert all(is_rolled_back(steered, version) for version in "345")
    for wanted in (None, "challenger"):
        with pytest.raises(RefusedError, match=r"rolled back.*darwo promote 3"):
            promote(project, wanted, force=True)
    assert "rolled back" in repr(darwo.status(project=project.root))

    assert promote(project, "5").previous == "2"
    assert not is_rolled_back(steered, "3")
    assert rollback(project).champion == "2"


def test_with_no_earlier_model_all_steps_are_undone(project, steered):
    rollback(project, trained=True)
    step(project)
    assert rollback(project, trained=True).champion == "1"


def test_a_deleted_step_does_not_block_the_way_back(project, steered):
    steered.tracking.client.delete_model_version("darwo", "4")
    assert rollback(project).champion == "3"


def test_of_steps_from_several_folders_at_once_one_wins(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.state}/mlflow.db")
    promote(project, register(project))
    folders = [Project.open(tmp_path / name) for name in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda folder: step(folder, parent="1"), folders))
    assert sorted(made, key=str) == ["2", None, None, None]
    assert list(line_of(Registry(project), "1")) == ["1", "2"]


def test_a_lock_left_by_a_crash_is_waited_out(project, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    register(project)
    registry, began = Registry(project), time.monotonic()
    registry.set_tag("darwo.lock.crashed", "held")
    with lock.locked(registry):
        assert time.monotonic() - began > 1.0
    assert not [key for key in registry.tags() if "lock" in key]

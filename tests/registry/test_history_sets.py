import pytest

from darwo.project import Project
from darwo.ranking.model import WeightOnly
from darwo.registry.history_sets import claim_history_set, has_own_histories
from darwo.registry.models import Registry
from darwo.settings.schema import Settings
from tests.projects import plain_model, register


@pytest.fixture
def registry(project):
    return Registry(Project(project.root, Settings(features={"rollback_depth": 2})))


def version_with(registry, history_set):
    model = plain_model(weight_only=WeightOnly(0.25, history_set=history_set))
    return register(registry.tracking.project, model)


def trained(registry):
    return version_with(registry, claim_history_set(registry, ""))


def set_of(registry, version):
    return registry.load(version).weight_only.history_set


def test_nightly_training_and_steering_reuse_sets_but_none_that_is_needed(registry):
    unnamed = version_with(registry, "")
    registry.set_alias("audited", unnamed)
    registry.hold("bento", [held := trained(registry)])
    champions = []
    for _ in range(7):
        champions.append(trained(registry))
        registry.crown(champions[-1])
        registry.crown(version_with(registry, set_of(registry, champions[-1])))
    challengers = [trained(registry) for _ in range(5)]

    needed = [unnamed, held, *champions[-3:], *challengers[-3:]]
    assert all(has_own_histories(registry, version) for version in needed)
    assert len({set_of(registry, version) or "1" for version in needed}) == len(needed)
    assert not has_own_histories(registry, champions[0])
    assert max(int(set_of(registry, one)) for one in champions + challengers) <= len(needed) + 1


def test_trainings_that_are_not_registered_yet_get_different_sets(registry):
    claimed = [claim_history_set(registry, "a_") for _ in range(9)]
    assert claimed == ["a_1", "a_2", "a_3", "a_4"] * 2 + ["a_1"]
    assert claim_history_set(registry, "b_") == "b_1"

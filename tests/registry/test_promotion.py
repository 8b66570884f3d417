import shutil

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from darwo.errors import InputError, RefusedError, StoreError
from darwo.evaluation.gate import against_champion, gate_failures, why_no_rival
from darwo.evaluation.lifts import Evaluation, Lift
from darwo.ranking.model import Forest, Goal, Levels, Prices, Regressor, Rule
from darwo.registry.models import Registry
from darwo.registry.promotion import promote, rollback
from darwo.settings.schema import Settings
from tests.projects import PLACEMENT, plain_model, register, simulated

LAX = Goal(60, 60)


def fixed(weight, **fields):
    return plain_model(Rule(0.1, fixed_weight=weight), **fields)


def champion(project):
    return Registry(project).aliases().get("champion")


def file_of(project, version, name):
    run = Registry(project).summary(version)["run_id"]
    return next(project.state.glob(f"**/{run}/**/{name}"))


@pytest.mark.parametrize(
    ("impressions", "purchases", "revenue", "goal", "reason"),
    [
        (5000, (0, -0.99), (0, -0.49), Goal(), None),
        (5000, (-2, -2.9), (-1, -1.4), Goal(2, 1), None),
        (5000, (0, -1.01), (0, 0), Goal(), "purchases is -1.01%, and the gate is -1.00%"),
        (5000, (0, 0), (0, -0.51), Goal(), "too small to show it"),
        (5000, (0, -3), (0, 0), Goal(), "at least 9 times the size"),
        (5000, (-1, -3), (0, 0), Goal(), "over 100 times the size"),
        (5000, (0, 0), (-3, -3.2), Goal(5, 0), "relax the goal"),
        (5000, (0, np.nan), (0, 0), Goal(), "purchases"),
        (5, (0, 0), (0, 0), Goal(), "5 held-out impressions are too few"),
    ],
)
def test_the_gate(impressions, purchases, revenue, goal, reason):
    found = {"ad_revenue": (8, 7), "purchases": purchases, "total_revenue": revenue}
    lifts = {name: Lift(*bounds, 9) for name, bounds in found.items()}
    failures = gate_failures(Evaluation(impressions=impressions, **lifts), goal, Settings())
    assert [reason in failure for failure in failures] == [True] * bool(reason)


@pytest.mark.parametrize(
    ("rival", "reason"),
    [
        (fixed(0.25), None),
        (fixed(0.25, placement=replace(PLACEMENT, max_weight=3)), None),
        (fixed(0.25, quality_thresholds={"quality": 0.2}), "filter"),
        (fixed(0.25, placement=replace(PLACEMENT, slot_weights=(1.0,))), "slots"),
        (fixed(0.25, goal=Goal(0.5, 0)), "gives up more"),
        (fixed(7), "misses the goal"),
    ],
)
def test_only_a_champion_that_keeps_the_same_goal_is_a_rival(rival, reason):
    found = why_no_rival(rival, fixed(0.25), simulated(), Settings())
    assert found is None if reason is None else reason in found


def test_ad_revenue_that_the_champion_pays_too_much_for_does_not_count():
    careful, drifted = (plain_model(Rule(1.0, Prices(0, organic))) for organic in (1.0, 0.5))
    gain, clearly_less = against_champion(drifted, careful, simulated())
    assert gain.high < -1
    assert not clearly_less


def test_force_overrides_the_gate_and_the_comparison(project):
    register(project, fixed(7))
    with pytest.raises(RefusedError, match=r"lower bound of purchases(?s:.*)promote 1 --force"):
        promote(project)
    assert champion(project) is None
    assert promote(project, force=True).notes[0].startswith("Overridden")

    Registry(project).crown(register(project, fixed(1, goal=LAX)))
    register(project, fixed(0.25, goal=LAX))
    with pytest.raises(RefusedError, match=r"clearly less.*against version 2"):
        promote(project)
    assert champion(project) == "2"
    assert promote(project, force=True).champion == "3"


def test_a_stricter_filter_that_keeps_its_gate_needs_no_force(project):
    promote(project, register(project, fixed(1, goal=LAX)))
    move = promote(project, register(project, fixed(0.25, quality_thresholds={"quality": 0.6})))
    assert (move.champion, move.previous) == ("2", "1")


def test_force_never_overrides_the_load_test(project, tmp_path):
    promote(project, register(project))
    file_of(project, register(project), "model.json").write_text('{"format_version": 1, "pol')
    shutil.rmtree(file_of(project, register(project), "model"))
    file_of(project, register(project), "MLmodel").unlink()
    (tmp_path / "empty").mkdir()
    Registry(project).tracking.client.create_model_version("darwo", str(tmp_path / "empty"))
    ragged = Regressor(Levels(), Forest(depth=2, feature=[0], threshold=[0.5], leaf=[1.0]))
    unrunnable = msgspec.json.encode(plain_model(Rule(0.1, regressor=ragged)))
    file_of(project, register(project), "model.json").write_bytes(unrunnable)
    for version in "23456":
        with pytest.raises(RefusedError, match=f"Version {version} does not (load|run)"):
            promote(project, version, force=True)
    assert champion(project) == "1"


def test_a_broken_champion_can_be_replaced(project):
    promote(project, register(project))
    file_of(project, "1", "model.json").unlink()
    assert promote(project, register(project)).champion == "2"
    with pytest.raises(RefusedError, match="Version 2 stays champion"):
        rollback(project)


def test_rollbacks_walk_back_past_what_is_deleted_or_broken(project):
    for _ in range(5):
        Registry(project).crown(register(project))
    assert promote(project).notes == ["It was the champion already."]
    Registry(project).tracking.client.delete_model_version("darwo", "3")
    file_of(project, "2", "model.json").unlink()

    assert rollback(project).champion == "4"
    assert promote(project, "5").previous == "4"
    assert [rollback(project).champion for _ in range(2)] == ["4", "1"]
    with pytest.raises(InputError, match="no champion before version 1"):
        rollback(project)
    assert champion(project) == "1"


def test_a_crash_between_a_promotions_two_writes_changes_nothing(project, monkeypatch):
    for _ in range(2):
        Registry(project).crown(register(project))
    register(project)
    with monkeypatch.context() as patch:
        patch.delattr(Registry, "set_alias")
        with pytest.raises(StoreError, match="set_alias"):
            promote(project)
    assert (champion(project), rollback(project).champion) == ("2", "1")

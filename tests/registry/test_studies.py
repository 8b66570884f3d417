"""Stored studies, through crashes and races, on real MLflow stores."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from darwo.errors import InputError, StoreError
from darwo.project import Project
from darwo.registry import studies as stored
from darwo.registry.studies import KIND_TAG, Studies
from darwo.registry.study import Asked, Plan
from darwo.registry.study_rounds import PARENT_TAG, show_rounds
from darwo.registry.tracking import Run, Tracking
from darwo.settings.schema import Settings
from darwo.training.afa.steps import Steps
from darwo.training.afa.study import Entry, ask_records, tell_records

PLAN = Plan(bounds={"quality": (0.2, 0.6)}, control={"quality": 0.55}, max_ctr_loss=1.0)
LIFTS = {"scale": 2.0, "scale_se": 0.1, "ctr": -0.4, "ctr_se": 0.2}
FORMAT_1 = json.loads(Path(__file__).with_name("study_format_1.json").read_text())
WRITES = ("create_run", "log_batch", "set_tag", "set_terminated", "delete_run")


class Crash(BaseException):
    pass


class Interrupted:
    """A real client, which lets something happen right after its nth write."""

    def __init__(self, client, nth, event):
        self.client, self.left, self.event = client, nth, event

    def __getattr__(self, name):
        def call(*args, **options):
            answer = getattr(self.client, name)(*args, **options)
            self.left -= name in WRITES
            if name in WRITES and self.left == 0:
                self.event()
            return answer

        return call


@pytest.fixture
def studies(project):
    return Studies(Tracking(project))


def interrupted(studies, nth, event):
    tracking = Tracking(studies.tracking.project)
    tracking.client = Interrupted(studies.tracking.client, nth, event)
    return Studies(tracking)


def one_round(studies, name):
    """Start, ask and tell, as somebody would who does not know how far the study has got."""
    study = studies.start(name, PLAN)
    first = [{"quality": 0.5}, {"quality": 0.4}]
    entries = [Entry("row", f"{name}-{arm}", None, LIFTS) for arm in (1, 2)]
    study, _ = studies.extend(study, lambda s: [] if s.records else ask_records(s, chosen=first))
    study, _ = studies.extend(study, lambda s: tell_records(s, entries))
    show_rounds(studies, study, None)


def assert_one_whole_round(studies, name):
    study = studies.open(name)
    assert studies.names().count(name) == 1
    assert [arm.lifts for arm in study.arms()] == [LIFTS, LIFTS]
    assert len(study.records) == 4
    (child,) = studies.search({PARENT_TAG: study.run_id})
    assert (child.info.status, child.data.metrics[f"{name}-2.ctr"]) == ("FINISHED", -0.4)


def test_a_crash_after_any_write_loses_nothing(studies):
    def crash():
        raise Crash

    for nth in count(1):
        try:
            one_round(interrupted(studies, nth, crash), f"s{nth}")
            break
        except Crash:
            one_round(studies, f"s{nth}")
            assert_one_whole_round(studies, f"s{nth}")
    assert nth > 8


def test_somebody_else_may_act_after_any_write(studies):
    for nth in range(1, 8):
        name = f"s{nth}"
        one_round(interrupted(studies, nth, lambda name=name: one_round(studies, name)), name)
        assert_one_whole_round(studies, name)


def test_a_write_whose_reply_is_lost_is_not_made_twice(studies):
    def lose_reply():
        raise ConnectionError

    study = studies.start("filter", PLAN)
    interrupted(studies, 1, lose_reply).extend(study, lambda s: ask_records(s, 1, more=True))
    assert len(studies.open().arms()) == 1


def test_a_step_decided_on_a_stale_study_is_decided_again(studies):
    stale = studies.start("filter", PLAN)
    studies.extend(stale, lambda s: ask_records(s, 2))
    study, changed = studies.extend(stale, lambda s: ask_records(s, 3))
    assert (len(study.arms()), changed) == (2, False)


def test_a_failed_write_is_an_error(studies):
    study = studies.start("filter", PLAN)
    studies.delete_run(study.run_id)
    with pytest.raises(StoreError):
        studies.extend(study, ask_records)


def test_people_on_several_machines_share_a_tracking_server(mlflow_server, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri)

    def work(person):
        machine = Project(tmp_path / str(person), Settings(model_name="shared-study"))
        steps = Steps.start(machine, "filter", PLAN, figures=False)
        steps.ask(chosen=[{"quality": 0.3 + person / 100}], more=True)
        return steps

    with ThreadPoolExecutor(4) as pool:
        studies = list(pool.map(work, range(4))).pop().studies
    study = studies.open("filter")
    assert studies.names() == ["filter"]
    assert sorted(arm.thresholds["quality"] for arm in study.arms()) == pytest.approx(
        [0.3, 0.31, 0.32, 0.33]
    )
    assert len(list(studies.search({KIND_TAG: "round"}))) == len(study.rounds()) == 4
    assert not list(tmp_path.iterdir())


def test_listings_are_read_to_the_last_page(studies, monkeypatch):
    monkeypatch.setattr(stored, "PAGE_SIZE", 2)
    for name in "abcde":
        studies.start(name, PLAN)
    assert studies.names() == list("edcba")


def test_a_figure_that_cannot_be_stored_costs_no_results_and_comes_later(studies, caplog):
    def full_disk(*_):
        raise StoreError("The disk is full.")

    drawn = []
    study, _ = studies.extend(studies.start("filter", PLAN), ask_records)
    study, _ = studies.extend(
        study, lambda s: tell_records(s, [Entry("row", "filter-1", None, LIFTS)])
    )
    show_rounds(studies, study, full_disk)
    assert "The study is stored" in caplog.text
    for _ in range(2):
        show_rounds(studies, studies.open(), lambda study, number, path: drawn.append(number))
    assert drawn == [1]


def test_a_deleted_round_does_not_stop_the_study(studies):
    one_round(studies, "filter")
    (child,) = studies.search({KIND_TAG: "round"})
    studies.delete_run(child.info.run_id)
    steps = Steps(studies, studies.open(), figures=False)
    assert steps.drop(["filter-1"])


def store(studies, **tags):
    run_id = studies.create_run("spring", FORMAT_1["tags"] | tags)
    Run(studies.tracking, run_id).log(FORMAT_1["params"])


def test_a_study_of_format_1_opens_and_goes_on(studies):
    store(studies)
    study = studies.open("spring")
    assert study.plan == PLAN
    told, dropped, _ = study.arms()
    assert (told.lifts, told.corrections, told.forced, dropped.state) == (LIFTS, 1, True, "dropped")
    assert study.split().arms == {"control": {"quality": 0.55}, "spring-3": {"quality": 0.45}}
    assert ask_records(study, chosen=[{"quality": 0.3}]) == [Asked(4, 2, {"quality": 0.3})]


def test_a_study_of_format_1_can_be_widened_and_then_has_format_2(studies):
    store(studies)
    Steps(studies, studies.open("spring"), figures=False).widen({"quality": (0.1, 0.3)})
    study = studies.open("spring")
    assert (study.plan.bounds, len(study.arms())) == ({"quality": (0.1, 0.6)}, 3)
    assert studies.stored(study.run_id).data.tags["darwo.format"] == "2"
    assert studies.start("spring", PLAN) == study


def test_a_newer_format_is_refused(studies):
    store(studies, **{"darwo.format": "3"})
    with pytest.raises(InputError, match="Upgrade darwo"):
        studies.open("spring")


def test_a_name_is_never_part_of_a_query(studies):
    studies.start("filter", PLAN)
    hostile = "filter' and tags.`darwo.kind` = 'study"
    with pytest.raises(InputError, match="no study named"):
        studies.open(hostile)
    with pytest.raises(InputError, match="cannot name a study"):
        studies.start(hostile, PLAN)

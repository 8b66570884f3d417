"""What each step adds to a study, with no store behind it."""

from dataclasses import replace

import pytest

from darwo.errors import InputError, RefusedError
from darwo.registry.study import Plan, Study
from darwo.training.afa.study import Entry, ask_records, drop_records, tell_records, tuner_of

PLAN = Plan(bounds={"quality": (0.2, 0.6)}, control={"quality": 0.55}, max_ctr_loss=1.0)
NEW = Study("f", "run", PLAN)
ASKED = NEW.after(ask_records(NEW, chosen=[{"quality": 0.5}, {"quality": 0.4}]))


def entry(label, scale=2.0, ran=None):
    lifts = {"scale": scale, "scale_se": 0.1, "ctr": -0.2 * scale, "ctr_se": 0.2}
    return Entry("row 2", label, ran and {"quality": ran}, lifts)


def told(study, *entries, **options):
    return study.after(tell_records(study, entries, **options))


def test_three_arms_come_first_and_then_one():
    assert len(ask_records(NEW)) == 3
    assert len(ask_records(told(ASKED, entry("f-1"), entry("f-2")))) == 1


def test_asking_again_adds_nothing():
    assert (
        ask_records(ASKED)
        == ask_records(ASKED, 5)
        == ask_records(ASKED, chosen=[{"quality": 0.4}])
        == []
    )


def test_chosen_arms_are_topped_up_with_suggestions():
    arms = [record.thresholds["quality"] for record in ask_records(NEW, 3, [{"quality": 0.21}])]
    assert arms[0] == 0.21
    assert len(set(arms)) == 3


def test_no_arm_is_suggested_unasked_where_there_is_nothing_to_gain():
    lifts = {"scale": 0.0, "scale_se": 1e-6, "ctr": -0.3, "ctr_se": 0.2}
    study = told(ASKED, *(replace(entry(name), lifts=lifts) for name in ("f-1", "f-2")))
    assert (ask_records(study), len(ask_records(study, 2))) == ([], 2)


def test_a_late_result_joins_the_round_that_it_ran_in():
    study = told(ASKED, entry("f-1"))
    study = study.after(ask_records(study, more=True))
    assert list(study.split().arms) == ["control", "f-2", "f-3"]
    study = told(told(study, entry("f-3", 3)), entry("f-2", 5))
    assert [[arm.scale for arm in arms] for arms in tuner_of(study).rounds] == [[2, 5], [3]]
    assert study.split() is None


def test_the_split_is_renamed_whenever_its_arms_change():
    assert ASKED.split().experiment != told(ASKED, entry("f-1")).split().experiment


def test_other_results_replace_the_first_only_as_a_correction():
    study = told(ASKED, entry("f-1", 20))
    assert tell_records(study, [entry("f-1", 20)]) == []
    with pytest.raises(RefusedError, match="--correct"):
        told(study, entry("f-1", 2))
    corrected = told(study, entry("f-1", 2), correct=True)
    assert tuner_of(corrected).rounds == tuner_of(told(ASKED, entry("f-1", 2))).rounds


def test_thresholds_stand_for_a_name_and_may_bring_a_new_arm():
    entries = [entry("B", ran=0.4), entry("C", 3, ran=0.3)]
    study = told(ASKED, *entries)
    assert [(arm.state, arm.round) for arm in study.arms()] == [
        ("pending", 1),
        ("told", 1),
        ("told", 1),
    ]
    assert tell_records(study, entries) == []


def test_an_old_file_is_not_taken_for_a_second_run_of_its_thresholds():
    study = told(ASKED, entry("B", ran=0.4))
    study = study.after(ask_records(study, chosen=[{"quality": 0.4}]))
    assert tell_records(study, [entry("B", ran=0.4)]) == []
    assert told(study, entry("B", 2.1, ran=0.4)).arms()[2].state == "told"


def test_a_dropped_arm_is_forgotten_until_it_is_corrected():
    study = told(ASKED, entry("f-1"))
    study = study.after(drop_records(study, ["f-1", "f-2"]))
    assert (tuner_of(study).rounds, study.split(), drop_records(study, ["f-1"])) == ((), None, [])
    assert tell_records(study, [entry("f-1")]) == tell_records(study, [entry("B", ran=0.5)]) == []
    assert len(told(study, entry("f-1"), correct=True).arms("told")) == 1


def test_a_mismatched_round_needs_force_once():
    mismatched = replace(entry("f-1"), doubt="Sample ratio mismatch.")
    with pytest.raises(RefusedError, match="--force"):
        told(ASKED, mismatched)
    study = told(ASKED, mismatched, force=True)
    assert study.arms()[0].forced
    assert len(tell_records(study, [mismatched, entry("f-2")])) == 1


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([entry("g-1")], "no arm 'g-1'"),
        ([entry("B", ran=0.7)], "outside its bounds"),
        ([entry("f-1", ran=0.4)], "not {'quality': 0.4}"),
        ([entry("f-1", -101)], "scale"),
        ([entry("B", ran=0.5), entry("f-1")], "Keep one"),
    ],
)
def test_bad_entries_are_refused_by_row(entries, message):
    with pytest.raises(InputError, match=f"^row 2: .*{message}"):
        tell_records(ASKED, entries)

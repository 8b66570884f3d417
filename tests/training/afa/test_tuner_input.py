import math

import numpy as np
import pytest

from darwo import ArmResult, InputError
from tests.training.afa.markets import measure, one_filter, straight

GOOD = {"thresholds": {"q": 0.4}, "scale": 1, "scale_se": 0.1, "ctr": -0.2, "ctr_se": 0.2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {}}, "1 to 5 thresholds"),
        ({"bounds": dict.fromkeys("abcdef", (0, 1))}, "1 to 5 thresholds"),
        ({"bounds": {"q": 0.5}}, r"Give \(low, high\)"),
        ({"bounds": {"q": (0.6, 0.2)}}, "low, then high"),
        ({"bounds": {"q": (0.2, math.inf)}}, "bound of 'q' is inf"),
        ({"control": {"q": 0.7}}, "control: .* outside its bounds"),
        ({"control": {"r": 0.5}}, r"each of \['q'\]"),
        ({"max_ctr_loss": 0}, "max_ctr_loss is 0"),
        ({"max_ctr_loss": None}, "max_ctr_loss is None"),
        ({"max_revenue_loss": -1}, "max_revenue_loss is -1"),
        ({"maximize": "clicks"}, "'scale' or 'revenue'"),
        ({"bounds": None}, "Only a log can propose"),
        ({"seed": -1}, "seed is -1"),
        ({"min_chance": 90}, "min_chance is 90"),
        ({"method": "paper"}, "Give a PaperMethod"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        one_filter(**options)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scale": math.nan}, "scale is nan"),
        ({"ctr": "n/a"}, "ctr is 'n/a'"),
        ({"ctr": -120}, "ctr is -120"),
        ({"ctr_se": -0.1}, "ctr_se is -0.1"),
        ({"revenue": 0.3}, "revenue_se is None"),
    ],
)
def test_bad_results_are_named(fields, message):
    with pytest.raises(InputError, match=message):
        ArmResult(**GOOD | fields)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (ArmResult(**GOOD | {"thresholds": {"q": 0.1}}), "Arm 2: .* outside its bounds"),
        (ArmResult(**GOOD | {"thresholds": {"q": math.nan}}), "Arm 2: Threshold 'q' is nan"),
        (GOOD, "Arm 2: .* not a result"),
    ],
)
def test_a_faulty_round_is_refused_whole(second, message):
    tuner = one_filter()
    with pytest.raises(InputError, match=message):
        tuner.tell([ArmResult(**GOOD), second])
    assert tuner.rounds == ()


@pytest.mark.parametrize("value", [0.1, 0.2, 0.6, 0.7, -3.3, 1234.567])
def test_single_precision_at_a_bound_is_that_bound(value):
    for bounds in ((value, value + 1), (value - 1, value)):
        tuner = one_filter(bounds={"q": bounds}, control={"q": np.float32(value)})
        tuner.tell([ArmResult(**GOOD | {"thresholds": {"q": np.float32(value)}})])
        assert bounds[0] <= tuner.rounds[0][0].thresholds["q"] <= bounds[1]
        one_filter(bounds={"q": np.float32(bounds)}, control={"q": value})
    with pytest.raises(InputError, match="outside its bounds"):
        tuner.predict({"q": value + 1e-5 * abs(value)})


def test_bounds_widen_and_never_shrink():
    tuner = one_filter()
    tuner.tell(measure(straight, [{"q": 0.3}]))
    tuner.widen({"q": (0.1, 0.25)})
    tuner.tell(measure(straight, [{"q": 0.1}]))
    assert (tuner.bounds, len(tuner.rounds)) == ({"q": (0.1, 0.6)}, 2)
    assert tuner.predict({"q": 0.1}).lifts["scale"].mean == pytest.approx(9, abs=0.2)
    with pytest.raises(InputError, match=r"Give some for \['q'\]"):
        tuner.widen({"r": (0, 1)})


def test_a_maximised_metric_must_be_measured():
    with pytest.raises(InputError, match="Arm 1: revenue is maximised"):
        one_filter(maximize="revenue").tell([ArmResult(**GOOD)])


def test_a_guarded_metric_must_be_measured():
    with pytest.raises(InputError, match="Arm 1: quality is guarded"):
        one_filter(max_quality_loss=1).tell([ArmResult(**GOOD)])


@pytest.mark.parametrize("count", [0, 21, 1.5])
def test_the_number_of_arms_is_limited(count):
    with pytest.raises(InputError, match="Ask for 1 to 20"):
        one_filter().ask(count)


def test_a_study_is_limited():
    arms = [{"q": q} for q in np.linspace(0.2, 0.6, 101)]
    with pytest.raises(InputError, match="at most 100 arms"):
        one_filter().tell(measure(straight, arms))


def test_an_empty_round_and_an_early_forecast_are_refused():
    with pytest.raises(InputError, match="no results"):
        one_filter().tell([])
    with pytest.raises(InputError, match="no results yet"):
        one_filter().predict({"q": 0.4})


def test_editing_an_arm_after_telling_it_changes_nothing():
    tuner, arm = one_filter(), {"q": 0.4}
    tuner.tell(measure(straight, [arm]))
    arm["q"] = 0.3
    assert tuner.rounds[0][0].thresholds == {"q": 0.4}

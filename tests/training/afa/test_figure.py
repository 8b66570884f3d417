import io

import numpy as np
import pytest

from darwo import InputError, Tuner
from darwo.training.afa.figure import draw_round
from darwo.training.afa.paper import PaperMethod
from tests.training.afa.markets import one_filter, straight, study


def drawn(axes, label):
    return next(a for a in (*axes.lines, *axes.collections) if a.get_label() == label)


@pytest.mark.parametrize("method", [None, PaperMethod("ei")])
def test_the_next_arm_is_at_the_peak_of_the_acquisition(method):
    tuner = study(one_filter(method=method), straight, rounds=(3,), error=0.2)
    arms = tuner.ask()
    lowest = draw_round(tuner, arms).axes[-1]
    x, y = drawn(lowest, "Acquisition").get_data()
    assert x[np.argmax(y)] == pytest.approx(arms[0]["q"], abs=0.005)
    assert drawn(lowest, "Next arms").get_xdata() == pytest.approx([arms[0]["q"]])


def test_shows_the_observations_the_surrogate_and_the_tolerance():
    tuner = study(one_filter(), straight, rounds=(3,))
    _, ctr, _ = draw_round(tuner).axes
    told = [(arm.thresholds["q"], arm.ctr) for arm in tuner.rounds[0]]
    np.testing.assert_allclose(drawn(ctr, "Observed").get_offsets(), told)
    assert np.interp(0.4, *drawn(ctr, "Surrogate").get_data()) == pytest.approx(-0.75, abs=0.05)
    assert drawn(ctr, "Limit").get_ydata() == [-1, -1]


def test_several_thresholds_get_a_slice_each_and_their_names_stay_text():
    bounds = {"q": (0.2, 0.6), r"$\nope$": (1e-4, 1.0)}
    tuner = study(Tuner(bounds, {"q": 0.55, r"$\nope$": 0.01}, 1.0), straight, rounds=(3,))
    figure = draw_round(tuner, tuner.ask(2))
    figure.savefig(io.BytesIO(), dpi=30)
    assert [axes.get_xlabel() for axes in figure.axes[-2:]] == list(bounds)
    assert [axes.get_xscale() for axes in figure.axes[-2:]] == ["linear", "log"]


@pytest.mark.parametrize("method", [None, PaperMethod()])
def test_needs_results(method):
    with pytest.raises(InputError, match="no results yet"):
        draw_round(one_filter(method=method))

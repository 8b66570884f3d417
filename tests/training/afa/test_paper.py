import numpy as np
import pytest
from scipy.stats import norm

from darwo import ArmResult, InputError
from darwo.training.afa.paper import PaperMethod
from tests.training.afa.markets import one_filter, straight, study

LIMITS = {"ctr": 1.0}


def arm(scale, ctr, **others):
    return ArmResult({"q": 0.4}, scale, 0.1, ctr, 0.2, **others)


def test_prefers_the_papers_own_result_to_its_manual_one():
    manual, tuned = arm(0.79, -0.66), arm(0.88, -0.18)  # the paper's Table 1
    assert PaperMethod().best([manual, tuned], LIMITS) is tuned


@pytest.mark.parametrize(("ctr", "expected"), [(-0.4, 2.8), (0.4, 2.8), (-1.5, -12), (1.5, -12)])
def test_the_objective_rewards_and_penalises_on_both_sides(ctr, expected):
    assert PaperMethod().objective(arm(3, ctr), LIMITS)[0] == pytest.approx(expected)


def test_a_broken_guard_is_penalised_and_never_recommended():
    broken, limits = arm(30, 0, revenue=-1, revenue_se=0.1), LIMITS | {"revenue": 0.5}
    assert PaperMethod().objective(broken, limits)[0] == 20
    assert PaperMethod().best([broken], limits) is None


def test_pi_and_ei_match_their_definitions():
    belief, mean, sd = norm(1.0, 2.0), np.array([1.0]), np.array([2.0])
    assert PaperMethod("pi").improvement(mean, sd, 1.5) == pytest.approx(belief.sf(1.5))
    expected = belief.expect(lambda value: value - 1.5, lb=1.5)
    assert PaperMethod("ei").improvement(mean, sd, 1.5) == pytest.approx(expected)


@pytest.mark.parametrize("acquisition", ["pi", "ei"])
def test_a_study_recommends_a_good_arm_that_it_ran(acquisition):
    tuner = study(one_filter(method=PaperMethod(acquisition)), straight, rounds=(3, 2, 1, 1, 1))
    arms = [arm.thresholds for arms in tuner.rounds for arm in arms]
    assert tuner.recommend().thresholds in arms
    assert 0.35 <= tuner.recommend().thresholds["q"] <= 0.42
    assert len({arm["q"] for arm in tuner.ask(4)}) == 4


@pytest.mark.parametrize("options", [{"acquisition": "ucb"}, {"reward": -1}, {"penalty": 0.1}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        PaperMethod(**options)

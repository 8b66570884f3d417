import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tuning.suites import problems, run_study
from darwo import ArmResult, Tuner
from darwo.training.afa.paper import PaperMethod
from tests.training.afa.markets import measure, one_filter, straight, study


def test_recommends_close_to_the_tolerance_and_inside_it():
    advice = study(one_filter(), straight).recommend()
    assert 0.35 <= advice.thresholds["q"] <= 0.365
    assert not advice.keep_control
    assert advice.chance_within_limits >= 0.7
    for metric, truth in straight(advice.thresholds).items():
        assert advice.lifts[metric].low < truth < advice.lifts[metric].high
    assert json.loads(json.dumps(dataclasses.asdict(advice)))["thresholds"] == advice.thresholds


def test_does_well_on_the_standard_problems_of_one_threshold():
    suite = enumerate(problems("standard", range(2000, 2003)))  # one for each level of noise
    ends = [
        run_study(Tuner, problem, seed)[-1]
        for seed, (_, problem) in suite
        if len(problem.control) == 1
    ]
    assert np.mean([end["regret"] for end in ends]) < 0.2
    assert np.mean([end["harmful"] for end in ends]) < 0.25


@pytest.mark.parametrize(
    ("bounds", "control", "best"),
    [
        ((0.2, 0.6), 0.6, 0.4),
        ((0.2, 0.6), 0.2, 0.45),  # a cap
        ((0.2, 0.6), 0.4, 0.5),  # a cap that nothing gives away
        ((0.2, 0.6), 0.3, 0.25),
        ((-5e6, 3e6), 2e6, -1e6),
        ((1e-9, 3e-9), 2.8e-9, 2e-9),
        ((1e-4, 1.0), 0.02, 0.012),
        ((0.0, 1.0), 0.9, 0.87),  # the first arms are far past the tolerance
    ],
)
def test_finds_the_optimum_wherever_the_control_is_and_in_any_units(bounds, control, best):
    def market(arm):
        way = (arm["q"] - control) / (best - control)
        return {"scale": max(3 * way, -99), "ctr": -way}

    tuner = study(Tuner({"q": bounds}, {"q": control}, 1.0), market, rounds=(3, 1, 1, 1, 1))
    assert -1.03 <= market(tuner.recommend().thresholds)["ctr"] <= -0.85


def test_the_unit_of_the_lifts_does_not_matter():
    def tiny(arm):
        return {metric: lift / 1024 for metric, lift in straight(arm).items()}

    small = study(one_filter(max_ctr_loss=1 / 1024), tiny, error=0.05 / 1024)
    assert small.recommend().thresholds == study(one_filter(), straight).recommend().thresholds


def test_loosens_the_marketplaces_where_ads_cost_least():
    costs = {"US": 0.5, "UK": 0.5, "DE": 4.0, "FR": 4.0, "AU": 4.0}

    def market(arm):
        ways = {name: 1 - value for name, value in arm.items()}
        return {"scale": sum(ways.values()), "ctr": -sum(costs[n] * w for n, w in ways.items())}

    tuner = Tuner(dict.fromkeys(costs, (0, 1)), dict.fromkeys(costs, 1), max_ctr_loss=2.0)
    lifts = market(study(tuner, market, rounds=(5, 4, 4, 4)).recommend().thresholds)
    assert lifts["scale"] > 0.85 * 2.25  # loosening all alike would gain 0.77
    assert lifts["ctr"] > -2.1


def test_learns_that_two_thresholds_are_harmful_only_together():
    def market(arm):
        a, b = 1 - arm["a"], 1 - arm["b"]
        return {"scale": a + b, "ctr": -6 * a * b}

    tuner = Tuner({"a": (0, 1), "b": (0, 1)}, {"a": 1, "b": 1}, max_ctr_loss=1.0)
    tuner.tell(measure(market, [{"a": a, "b": b} for a in (0, 0.5, 1) for b in (0, 0.5, 1)]))
    assert tuner.predict({"a": 0.1, "b": 0.95}).chance_within_limits > 0.9
    assert tuner.predict({"a": 0.3, "b": 0.3}).chance_within_limits < 0.1


def test_goes_to_the_bound_when_ctr_never_falls():
    tuner = study(one_filter(), lambda arm: straight(arm) | {"ctr": 0.55 - arm["q"]})
    assert tuner.recommend().thresholds["q"] == pytest.approx(0.2, abs=0.01)


def test_keeps_the_control_when_every_change_loses_scale():
    tuner = study(one_filter(), lambda arm: {"scale": -9 * abs(arm["q"] - 0.55), "ctr": 0})
    tuner.tell([ArmResult({"q": q}, -9 * abs(q - 0.55), 0.05, 0, 0.05) for q in (0.54, 0.56, 0.6)])
    advice = tuner.recommend()
    assert advice.keep_control
    assert advice.thresholds == {"q": 0.55}
    assert dataclasses.astuple(advice.lifts["scale"]) == (0, 0, 0)
    assert "keep the control" in advice.advice
    assert len(tuner.ask(2)) == 2


def test_rarely_recommends_a_change_from_noise_alone():
    def kept(seed):
        rng, nothing = np.random.default_rng(seed), lambda _: {"scale": 0, "ctr": 0}
        return study(one_filter(), nothing, (3, 3), error=0.3, rng=rng).recommend().keep_control

    assert sum(map(kept, range(20))) >= 16


def test_keeps_the_control_before_any_results():
    advice = one_filter().recommend()
    assert (advice.thresholds, advice.keep_control, advice.stop) == ({"q": 0.55}, True, False)


def test_advises_stopping_only_once_little_is_left_to_learn():
    early = study(one_filter(), straight, rounds=(3,), error=0.4).recommend()
    late = study(one_filter(), straight, rounds=(3, 3, 3), error=0.02).recommend()
    assert (early.stop, late.stop) == (False, True)
    assert early.expected_gain > 5 * late.expected_gain


@pytest.mark.parametrize("error", [0, 1e-6, 1e-3, 0.03])
@pytest.mark.parametrize("method", [None, PaperMethod()])
def test_stops_when_the_slots_are_always_full(error, method):
    tuner, rng = one_filter(method=method), np.random.default_rng(1)
    for arms in ([{"q": q} for q in (0.48, 0.41, 0.34)], [{"q": 0.2}]):
        tuner.tell(
            ArmResult(arm, rng.normal(0, error), error, arm["q"] - 0.55, 0.2) for arm in arms
        )
        advice = tuner.recommend()
        assert (advice.stop, advice.keep_control, advice.expected_gain) == (True, True, 0)
        assert "maximises revenue" in advice.advice


def test_a_small_first_step_that_shows_nothing_is_no_reason_to_stop():
    tuner = one_filter()
    tuner.tell([ArmResult({"q": 0.54}, 0.1, 0.1, 0, 0.2)])
    assert not tuner.recommend().stop


@pytest.mark.parametrize("scale", [0, 20])
@pytest.mark.parametrize(("peak", "best"), [(0.44, 0.44), (0.1, 0.35), (0.59, 0.59)])
def test_maximises_revenue_whether_or_not_scale_moves(scale, peak, best):
    def market(arm):
        revenue = 3 * (1 - ((arm["q"] - peak) / (0.55 - peak)) ** 2)
        lifts = {"scale": scale * (0.55 - arm["q"]), "revenue": max(revenue, -99)}
        return straight(arm) | lifts

    tuner = study(one_filter(maximize="revenue"), market, rounds=(3, 2, 2, 2))
    advice = tuner.recommend()
    assert market(advice.thresholds)["revenue"] > 0.9 * market({"q": best})["revenue"]
    assert market(advice.thresholds)["ctr"] > -1.02
    assert "revenue lift" in advice.advice


def test_the_papers_method_maximises_revenue_too():
    tuner = one_filter(maximize="revenue", method=PaperMethod())
    tuner.tell(measure(lambda a: straight(a) | {"revenue": 9 * a["q"]}, [{"q": 0.5}, {"q": 0.4}]))
    assert tuner.recommend().thresholds == {"q": 0.5}


@pytest.mark.parametrize("metric", ["quality", "revenue"])
def test_a_guard_holds_the_recommendation_back(metric):
    def market(arm):
        return straight(arm) | {metric: -5 * (0.55 - arm["q"])}

    guarded = study(one_filter(**{f"max_{metric}_loss": 0.5}), market).recommend()
    tracked = study(one_filter(), market).recommend()
    assert 0.45 <= guarded.thresholds["q"] <= 0.47
    assert tracked.thresholds == study(one_filter(), straight).recommend().thresholds
    assert tracked.lifts[metric].mean == pytest.approx(-1, abs=0.1)


def test_a_guard_may_allow_no_loss_at_all():
    def market(arm):  # revenue rises, and is back to the control's at 0.42
        return straight(arm) | {"revenue": 100 * (0.55 - arm["q"]) * (arm["q"] - 0.42)}

    advice = study(one_filter(max_revenue_loss=0), market, error=0.03).recommend()
    assert 0.42 <= advice.thresholds["q"] <= 0.45


def test_min_chance_buys_safety_with_scale():
    usual, careful = (
        study(one_filter(min_chance=chance), straight, error=0.3).recommend()
        for chance in (0.7, 0.99)
    )
    assert careful.chance_within_limits >= 0.99 > usual.chance_within_limits
    assert 0 < careful.lifts["scale"].mean < usual.lifts["scale"].mean


def test_replaying_the_rounds_gives_the_same_answers():
    first, again = study(one_filter(), straight, rng=np.random.default_rng(0)), one_filter()
    for arms in first.rounds:
        again.tell(arms)
        again.recommend()
        again.tell(reversed(arms))
    assert again.rounds == first.rounds
    assert again.ask(2) == first.ask(2) == first.ask(2)
    assert again.recommend() == first.recommend()


@pytest.mark.parametrize("rounds", [(), (3,)])
def test_new_arms_differ_from_pending_ones(rounds):
    tuner = study(one_filter(), straight, rounds)
    pending = tuner.ask(2)
    values = [arm["q"] for arm in pending + tuner.ask(3, pending)]
    assert len({*values, 0.55}) == 6


def test_late_results_count_as_much_as_timely_ones():
    rounds = [measure(straight, [{"q": q}]) for q in (0.5, 0.3, 0.42)]
    timely, late = one_filter(), one_filter()
    for one, other in zip(rounds, reversed(rounds), strict=True):
        timely.tell(one)
        late.tell(other)
    assert late.recommend().thresholds == pytest.approx(timely.recommend().thresholds, abs=0.005)


def test_intervals_cover_the_truth_of_noisy_studies():
    def covered(seed):
        tuner = study(one_filter(), straight, (4,), error=0.25, rng=np.random.default_rng(seed))
        estimate = tuner.predict({"q": 0.35}).lifts["ctr"]
        return estimate.low < -1 < estimate.high

    assert sum(map(covered, range(40))) >= 35


def test_a_very_noisy_arm_is_all_but_ignored():
    tuner = study(one_filter(), straight)
    before = tuner.recommend().thresholds
    tuner.tell([ArmResult({"q": 0.3}, scale=900, scale_se=1000, ctr=80, ctr_se=1000)])
    assert tuner.recommend().thresholds == pytest.approx(before, abs=0.005)


def test_repeats_that_contradict_their_errors_widen_the_interval():
    tuner = one_filter()
    for ctr in (-0.5, -1.1, -0.7, -0.9):
        tuner.tell([ArmResult({"q": 0.4}, 3, 0.01, ctr, 0.01)])
    estimate = tuner.predict({"q": 0.4}).lifts["ctr"]
    assert estimate.low < -0.9 < -0.7 < estimate.high


lifts = st.one_of(st.just(0), st.floats(-100, 1e4))
errors = st.one_of(st.just(0), st.floats(0, 1e3))


@settings(max_examples=20)
@given(st.data(), st.integers(1, 5), st.floats(1e-4, 100))
def test_any_valid_results_give_usable_answers(data, dims, tolerance):
    names = "abcde"[:dims]
    arms = st.fixed_dictionaries(dict.fromkeys(names, st.floats(-1, 3)))
    tuner = Tuner(dict.fromkeys(names, (-1, 3)), data.draw(arms), tolerance)
    assert all(tuner.space.check(arm) != tuner.space.control for arm in tuner.ask(4))
    results = st.builds(ArmResult, arms, lifts, errors, lifts, errors)
    tuner.tell(data.draw(st.lists(results, min_size=1, max_size=5)))
    first, second = map(tuner.space.check, tuner.ask(2))
    assert tuner.space.control != first != second
    json.dumps(dataclasses.asdict(tuner.recommend()), allow_nan=False)

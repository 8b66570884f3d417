"""A study that starts from an impression log."""

import dataclasses
import json

import numpy as np
import pytest

import darwo
from darwo import InputError, Tuner
from tests.training.afa.logs import lifts, market_log
from tests.training.afa.markets import study

LOG = market_log()
BOUNDS, CONTROL = {"quality": (0.1, 0.7)}, {"quality": 0.6}


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    return Tuner(BOUNDS, CONTROL, 3, log=LOG, project=tmp_path_factory.mktemp("empty")).replay


def assert_replays(tuner, log, others=None, **options):
    control = (others or {}) | tuner.space.control
    for name, curves in tuner.replay.items():
        for place in (0, 15, -1):
            expected = lifts(log, control | {name: curves.values[place]}, control, **options)
            replayed = [getattr(curves, metric)[place] for metric in expected.index]
            assert replayed == pytest.approx(list(expected), abs=1e-4)


def test_the_replay_matches_brute_force(tmp_path):
    log = LOG.assign(sample_weight=1.0 + LOG.impression_id % 3)
    log.loc[::17, "quality"] = np.nan
    (tmp_path / "darwo.toml").write_text("slots = 4\nquality_thresholds = {DE = 0.3}\n")
    tuner = Tuner(control={"UK": 0.5, "quality": 0.6}, max_ctr_loss=3, log=log)
    assert_replays(tuner, log, others={"DE": 0.3}, slots=4)
    assert [path.name for path in tmp_path.iterdir()] == ["darwo.toml"]


def test_the_champion_ranks_the_log_and_gives_the_control(tmp_path):
    (tmp_path / "darwo.toml").write_text("slots = 3\n")
    darwo.train(LOG, policy="priced", quality_thresholds={"quality": 0.5})
    darwo.promote(force=True)
    (tmp_path / "darwo.toml").unlink()
    tuner = Tuner(max_ctr_loss=3, log=LOG)
    curves = tuner.replay["quality"]
    todays = lifts(LOG, {"quality": curves.values[0]}, {"quality": 0.5}, slots=3)
    assert tuner.space.control == {"quality": 0.5}
    assert curves.scale[0] == pytest.approx(todays.scale, abs=1e-4)
    assert curves.revenue[0] != pytest.approx(todays.revenue, abs=1e-3)


def test_proposed_bounds_reach_past_the_tolerance_and_not_much_further(caplog):
    tuner = Tuner(control=CONTROL, max_ctr_loss=3, log=LOG)
    low, high = tuner.bounds["quality"]
    assert "assumes 6 slots" in caplog.text
    assert 0.6 < high < 0.7
    assert -15 < lifts(LOG, {"quality": low}, CONTROL).ptr < -4.5


@pytest.mark.parametrize("elasticity", [0.6, 1.5])
def test_one_round_finds_the_cliff_that_the_log_shows(replay, elasticity):
    def market(arm):
        true = lifts(LOG, arm, CONTROL)
        return {"scale": 1.1 * true.scale, "ctr": elasticity * true.ptr}

    tuner = study(Tuner(BOUNDS, CONTROL, 3, replay=replay), market, rounds=(3,), error=0.2)
    assert -3 < market(tuner.recommend().thresholds)["ctr"] < -2


@pytest.mark.parametrize("best", [0.52, 0.2])
def test_results_overrule_a_misleading_log(replay, best):
    def market(arm):
        way = (0.6 - arm["quality"]) / (0.6 - best)
        return {"scale": 5 * way, "ctr": -3 * way}

    tuner = study(Tuner(BOUNDS, CONTROL, 3, replay=replay), market, rounds=(3, 1, 1, 1), error=0.1)
    assert -3.05 < market(tuner.recommend().thresholds)["ctr"] < -2.7


def test_a_log_gives_forecasts_but_ships_nothing_before_a_test(replay):
    tuner = Tuner(BOUNDS, CONTROL, 3, replay=replay, max_quality_loss=30, max_revenue_loss=0)
    forecast, true = tuner.predict({"quality": 0.45}), lifts(LOG, {"quality": 0.45}, CONTROL)
    for metric in ("scale", "quality", "revenue"):
        assert forecast.lifts[metric].low < true[metric] < forecast.lifts[metric].high
    assert forecast.lifts["scale"].mean == pytest.approx(true.scale, rel=0.03)
    assert (tuner.recommend().keep_control, tuner.recommend().stop) == (True, False)
    pending = tuner.ask(2)
    assert len({arm["quality"] for arm in [CONTROL, *pending, *tuner.ask(4, pending)]}) == 7


def test_a_log_that_sees_no_cost_does_not_send_the_first_arms_to_the_bound():
    flattering = LOG.assign(ptr=LOG.ptr.max() * (1.01 - LOG.quality) ** 2)
    assert Tuner(BOUNDS, CONTROL, 3, log=flattering).ask(3) == Tuner(BOUNDS, CONTROL, 3).ask(3)


def test_full_slots_in_the_log_stop_a_study_of_scale_but_not_one_of_revenue():
    log = market_log(100, supply=80)
    advice = Tuner(BOUNDS, CONTROL, 3, log=log).recommend()
    assert (advice.stop, advice.keep_control) == (True, True)
    json.dumps(dataclasses.asdict(advice), allow_nan=False)
    tuner = Tuner(control=CONTROL, max_ctr_loss=3, maximize="revenue", log=log)
    assert not tuner.recommend().stop
    assert tuner.ask()[0]["quality"] < 0.5


def test_a_log_that_the_filter_has_cut_is_not_taken_for_an_empty_market(caplog):
    cut = LOG[(LOG.quality >= 0.6) | (LOG.index < 3)]
    tuner = Tuner(BOUNDS, CONTROL, 3, log=cut)
    assert (tuner.ask(3), tuner.replay) == (Tuner(BOUNDS, CONTROL, 3).ask(3), None)
    assert "does not use the log" in caplog.text
    with pytest.raises(InputError, match="from before the filter"):
        Tuner(control=CONTROL, max_ctr_loss=3, log=cut)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": LOG.drop(columns="quality")}, "no quality column"),
        ({"control": {"us": 0.5}}, "no marketplace 'us'.*'US'"),
        ({"control": dict.fromkeys(["US", "UK", "DE", "quality"], 0.5)}, "applies to no candidate"),
        ({"control": {"quality": 55}}, "units of the quality column"),
        ({"control": None}, "today's value"),
        ({"bounds": {"UK": (0, 1)}}, "today's value"),
        ({"bounds": {"quality": (0, 0.5)}}, "outside its bounds"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Tuner(**{"control": CONTROL, "max_ctr_loss": 3, "log": LOG[:800]} | options)

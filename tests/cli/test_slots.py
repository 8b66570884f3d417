import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import darwo
from benchmarks.worlds import WRONG_PTR, traffic
from darwo.project import Project
from darwo.simulation.traffic import simulate_exploration

SEEN = [1, 0.8, 0.4, 0.35]


@pytest.fixture(scope="module")
def shown():
    return pa.concat_tables(simulate_exploration(12_000, SEEN, market="long-tail")).to_pandas()


@pytest.fixture
def slots(cli, tmp_path):
    def run(frame, *options):
        frame.to_parquet(tmp_path / "log.parquet")
        return cli("slots", tmp_path / "log.parquet", "--project", tmp_path, *options)

    return run


def test_it_recovers_known_weights_as_settings(slots, shown, tmp_path):
    (tmp_path / "darwo.toml").write_text(slots(shown).stdout.split("\n\n")[-1])
    settings = Project.open(tmp_path).settings
    assert settings.slots == 4
    assert settings.slot_weights == pytest.approx(SEEN, abs=0.06)


def test_positions_from_zero_and_unshown_candidates_change_nothing(slots, shown):
    unshown = shown.head(500).assign(position=np.nan, clicked=np.nan)
    variant = pd.concat([shown.assign(position=shown.position - 1), unshown])
    weights = [json.loads(slots(log, "--json").stdout)["slot_weights"] for log in (shown, variant)]
    assert weights[0] == weights[1]


def test_an_ordinary_log_gives_weights_that_rest_on_a_model(slots, tmp_path):
    market = traffic(8000, 0, WRONG_PTR["steep-slots"])
    log = replace(market, truth=(8 * market.truth).clip(0, 1)).log(0).assign(placement="item page")
    done = slots(log)
    assert "rests on a model" in done.stdout
    found = darwo.slots(log, project=tmp_path).to_frame()
    assert found.estimate.tolist() == pytest.approx(market.views, abs=0.06)
    assert ((found.low <= market.views) & (market.views <= found.high)).all()
    (tmp_path / "darwo.toml").write_text(done.stdout.split("\n\n")[-1])
    pasted = Project.open(tmp_path).settings.placements["item page"].slot_weights
    assert pasted == pytest.approx(found.weight.tolist(), abs=1e-3)


def test_the_projects_slots_decide_how_many_weights(slots, shown, tmp_path):
    (tmp_path / "darwo.toml").write_text("slots = 3")
    result = json.loads(slots(shown[["position", "clicked"]], "--json").stdout)
    assert len(result["slot_weights"]) == 3
    assert len(result["notes"]) == 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda log: log.drop(columns="clicked"), "clicked"),
        (lambda log: log.assign(position=np.nan), "no row with a position"),
        (lambda log: log.assign(position=log.position / 2), "whole number"),
        (lambda log: log.assign(position=1), "position of another row"),
        (lambda log: log.assign(clicked=log.clicked.where(log.clicked > 0)), "no `clicked`"),
        (lambda log: log.head(200), "too thin"),
    ],
)
def test_a_faulty_log_is_refused_with_the_cause(slots, shown, spoil, cause):
    result = slots(spoil(shown))
    assert result.returncode == 2
    assert cause in result.stderr

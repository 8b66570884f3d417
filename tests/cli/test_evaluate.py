import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.worlds import selling
from darwo.registry.tracking import Run
from tests.training.steering.market import SHOCK, Market


def test_a_shock_exits_1_until_it_is_steered_away(project, cli, tmp_path):
    market, path = Market(project), tmp_path / "log.parquet"
    log = market.serve(0, SHOCK).replace({"marketplace": {"UK": "<b>UK"}})
    log.to_parquet(path)
    missed = cli("evaluate", path, "--project", project.root)
    assert missed.returncode == 1
    assert "Purchases in US: -1" in missed.stdout
    assert "take ptr on trust" in missed.stdout
    page = (project.root / "evaluation.html").read_text()
    assert "clearly misses" in page
    assert "&lt;b&gt;UK" in page
    assert "<b>UK" not in page

    market.steer(log.replace({"marketplace": {"<b>UK": "UK"}}))
    market.serve(1, SHOCK).to_parquet(path)
    kept = cli("evaluate", path, "--json", "--project", project.root)
    found = json.loads(kept.stdout)
    assert (kept.returncode, found["version"]) == (0, "2")
    for slates in ("evaluation", "served"):
        assert found[slates]["purchases"]["value"] == pytest.approx(market.lifts[1])
    files = Run(market.registry.tracking, found["run_id"]).artifacts().list_artifacts()
    assert "evaluation.html" in [file.path for file in files]
    assert cli("evaluate", path, "--model", "1", "--project", project.root).returncode == 1


def test_a_long_window_hides_no_shock_in_one_marketplace_on_its_last_day(project):
    def in_australia(world):
        rates = np.where(world.marketplace[:, None] == 3, SHOCK(world).ad_rate, world.ad_rate)
        return replace(world, ad_rate=rates)

    market = Market(project)
    logs = [market.serve(day, *[in_australia] * (day == 2), size=1500) for day in range(3)]
    assert not market.evaluate(*logs[:2]).misses_goal
    found = market.evaluate(*logs)
    assert any("in AU on 2026-03-03" in miss for miss in found.misses)
    assert found.days[-1].decided.purchases.value == pytest.approx(market.lifts[1])
    assert found.to_frame()["day"].nunique() == 3


def test_purchases_show_a_miss_that_ptr_hides(project):
    market, adverse = Market(project), selling(lambda t: 6 * (t.ad_rate / 0.06) ** -0.7)
    log = market.serve(0, adverse, size=8000, purchases=True)
    assert not market.evaluate(log.drop(columns=["purchased", "timestamp"])).misses_goal
    found = market.evaluate(log)
    assert found.misses_goal
    assert found.evaluation.purchases.low < market.lifts[1] < found.evaluation.purchases.high
    assert f"rest on {log['purchased'].sum():,} purchases" in found.basis


def test_a_few_purchases_raise_no_alarm(project):
    market = Market(project)
    assert not market.evaluate(market.serve(0, purchases=True)).misses_goal


def test_slates_that_weight_led_to_are_judged_as_they_were_served(project):
    market = Market(project)
    harmless = market.evaluate(market.serve(0, SHOCK, weight=0.26))
    assert market.lifts[1] > -1 > -9 > harmless.evaluation.purchases.value
    assert not harmless.misses_goal

    harmful = market.evaluate(market.serve(0, weight=1.0))
    assert harmful.served.purchases.value == pytest.approx(market.lifts[1])
    assert any(miss.startswith("Purchases in US") for miss in harmful.misses)
    assert harmful.findings[-1] == "Train again on recent traffic."
    assert "/weight" in harmful.notes[0]

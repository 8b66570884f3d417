"""Both papers' experiments, end to end: simulated shoppers, the real service, `lift` and `tune`."""

import json

import numpy as np
import pandas as pd
import pytest

from darwo.ranking.model import Goal, Rule
from darwo.registry.models import Registry
from tests.projects import plain_model, register
from tests.serving.harness import changed, copy_of, eventually, impression, serving

SETTINGS = "policy = 'priced'\n[serving]\ndecision_log = 'decisions'\nflush_seconds = 0.2\n"


@pytest.fixture
def darwo(cli, tmp_path):
    def run(*arguments):
        result = cli(*arguments, "--project", tmp_path / "shop", "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def shop(service, week, shoppers, size):
    """Each sees two pages, clicks on good ads and buys by ptr. Returns a row for each ad shown."""
    rng = np.random.default_rng(week)
    pages = [
        changed(
            impression([week, page], size, unit_id=page // 2, impression_id=f"{week}-{page}"),
            quality=rng.random(size).tolist(),
        )
        for page in range(2 * shoppers)
    ]
    written = service.metric("darwo_written_rows_total") + size * len(pages)
    decisions = service.ask("/rerank_batch", {"impressions": pages})["decisions"]
    eventually(lambda: service.metric("darwo_written_rows_total") == written)
    rows = []
    for page, decision in zip(pages, decisions, strict=True):
        columns = page["candidates"]
        for row in map(columns["item_id"].index, decision["slate"]):
            ad = {name: values[row] for name, values in columns.items()}
            ids = {name: page[name] for name in ("impression_id", "unit_id")}
            rows.append(ad | ids | {"arm": decision["arm"], "version": decision["model_version"]})
    ads = pd.DataFrame(rows)
    ads["clicked"] = rng.random(len(ads)) < 0.1 + 0.2 * ads["quality"]
    ads["purchased"] = rng.random(len(ads)) < 5 * ads["ptr"]
    return ads, pd.Series([decision["arm"] for decision in decisions]).value_counts()


def outcomes(ads, path):
    """What the shop's own analytics know: only who did what, and nothing of arms."""
    acted = ads[ads["clicked"] | ads["purchased"]]
    acted[["impression_id", "item_id", "clicked", "purchased"]].to_csv(path, index=False)
    return path


def lifts_over(control, values):
    return (100 * (values / values[control] - 1)).drop(control).to_dict()


def test_champion_against_challenger(project, darwo, tmp_path):
    project = copy_of(project, tmp_path / "shop", f"{SETTINGS}challenger_share = 0.3")
    Registry(project).crown(register(project))
    register(project, plain_model(Rule(0.1, fixed_weight=5.0), goal=Goal(60, 60)))
    with serving(project) as service:
        ads, queries = shop(service, week=1, shoppers=1500, size=30)
        assert service.ask("/rerank", impression())["arm"] is None
        for unit, arm in ads.groupby("unit_id")["arm"].first().head(20).items():
            assert service.ask("/weight", {"unit_id": str(unit)})["arm"] == arm

    assert set(ads.groupby(["arm", "version"]).groups) == {("champion", "1"), ("challenger", "2")}
    assert ads.groupby("unit_id")["arm"].nunique().max() == 1
    assert queries["challenger"] / queries.sum() == pytest.approx(0.3, abs=0.04)
    result = darwo("lift", outcomes(ads, tmp_path / "outcomes.csv"))
    overall = {row["metric"]: row for row in result["lifts"] if row["marketplace"] is None}
    revenue = (ads["purchased"] * ads["price"] * ads["ad_rate"]).groupby(ads["arm"]).sum()
    expected = lifts_over("champion", revenue / queries)["challenger"]
    assert overall["revenue"]["lift"] == pytest.approx(expected)
    assert overall["revenue"]["low"] < expected < overall["revenue"]["high"]
    assert not any(check["mismatch"] for check in result["sample_ratio"])


def test_a_study_from_its_first_round_to_its_promoted_filter(project, darwo, tmp_path):
    project = copy_of(project, tmp_path / "shop", f"{SETTINGS}study = 'filter'")
    Registry(project).crown(register(project))
    plan = ("--threshold", "quality=0.2:0.6", "--control", "quality=0.55", "--max-ctr-loss", 8)
    darwo("tune", "start", "filter", *plan)

    def is_served(**labels):
        return service.metric("darwo_model_workers", **labels)

    with serving(project) as service:
        for week in (1, 2):
            asked = {a["name"]: a["thresholds"]["quality"] for a in darwo("tune", "ask")["arms"]}
            eventually(lambda asked=asked: all(is_served(arm=name) for name in asked))
            ads, queries = shop(service, week, shoppers=1200, size=10)
            lowest = ads.groupby("arm")["quality"].min().to_dict()
            for name, threshold in (asked | {"control": 0.55}).items():
                assert threshold <= lowest[name] < threshold + 0.01

            told = darwo("tune", "tell", outcomes(ads, tmp_path / f"{week}.csv"))
            lifts = {arm["name"]: arm["lifts"] for arm in told["arms"] if arm["name"] in asked}
            by_arm = ads.groupby("arm")["clicked"]
            for metric, values in (("scale", by_arm.size() / queries), ("ctr", by_arm.mean())):
                measured = {name: lift[metric] for name, lift in lifts.items()}
                assert measured == pytest.approx(lifts_over("control", values))

        best = darwo("tune", "recommend", "--train", project.root / "decisions")
        threshold = best["thresholds"]["quality"]
        assert threshold < 0.55
        darwo("promote", "--force")
        eventually(lambda: is_served(model_version=best["version"]))
        probe = changed(impression(size=2, unit_id=1), quality=[threshold - 1e-6, threshold])
        assert service.ask("/rerank", probe)["slate"] == probe["candidates"]["item_id"][1:]
        darwo("rollback")
        eventually(lambda: len(service.ask("/rerank", probe)["slate"]) == 2)

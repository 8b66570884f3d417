"""A challenger beside a holdback, from the real service's decision log."""

import pandas as pd
import pytest

import darwo
from darwo.api import rollout
from darwo.ranking.measures import Goal
from darwo.ranking.model import Rule
from darwo.registry.models import Registry
from tests.projects import plain_model, register
from tests.serving.harness import copy_of, eventually, impression, serving

SETTINGS = "[serving]\ndecision_log = 'decisions'\nflush_seconds = 0.1"


def test_a_challenger_and_a_holdback_are_judged_by_their_models_goals(project, tmp_path):
    project = copy_of(project, tmp_path / "shop", SETTINGS)
    Registry(project).crown(register(project, plain_model(Rule(0.1, fixed_weight=1.0))))
    challenger = plain_model(Rule(0.1, fixed_weight=5.0), goal=Goal(60, 60, 70))
    rollout.holdback(0.2, project=project.root)
    rollout.start(register(project, challenger), share=0.5, project=project.root)
    pages = [
        impression(unit, 30, unit_id=unit, impression_id=unit, placement=str(unit % 2))
        for unit in range(1500)
    ]
    with serving(project) as service:
        eventually(lambda: service.metric("darwo_model_workers", arm="challenger"))
        service.ask("/rerank_batch", {"impressions": pages})
        service.ask("/rerank", pages[0])
        service.ask("/weight", {"unit_id": "probe"})

    log = pd.read_parquet(project.root / "decisions").dropna(subset="position")
    shown = log.drop_duplicates(["impression_id", "position"])
    outcomes = shown[["impression_id", "item_id"]].assign(purchases=shown["ptr"])
    result = darwo.lift(outcomes, project=project.root)

    fees = shown.eval("ptr * price * ad_rate").groupby([shown["arm"], shown["unit_id"]]).sum()
    means, others = fees.groupby("arm").mean(), fees.drop("holdback").mean()
    rows = result.lifts.query("marketplace.isna() and placement.isna() and metric == 'revenue'")
    assert rows.set_index("experiment")["lift"].to_dict() == pytest.approx(
        {
            "v1/v2": 100 * (means["challenger"] / means["champion"] - 1),
            "holdback": 100 * (others / means["holdback"] - 1),
        }
    )
    assert rows["predicted"].between(rows["low"] - 5, rows["high"] + 5).all()
    goals = {goal.experiment: (goal.model_version, goal.goal) for goal in result.goals}
    assert goals["v1/v2"] == ("2", challenger.goal)
    assert goals["holdback"][0] == "1"
    assert not any(check.mismatch for check in result.sample_ratio)

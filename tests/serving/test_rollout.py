"""A model's way from a shadow to a rollback, through one running service."""

import re
import stat

import numpy as np
import pandas as pd
import pytest

from darwo.api import rollout
from darwo.api.promote import promote
from darwo.api.rollback import rollback
from darwo.ranking.model import Goal, Rule
from darwo.settings.schema import Settings
from tests.projects import PLACEMENT, plain_model, register
from tests.registry.steering import step
from tests.serving.harness import copy_of, eventually, impression, serving
from tests.serving.test_alerts import RULES
from tests.tables.logs import read_log

SETTINGS = "[serving]\ndecision_log = 'decisions'\nflush_seconds = 0.1"
UNITS, SIZE = 400, 12


def fixed(weight):
    return plain_model(Rule(0.1, fixed_weight=weight), goal=Goal(60, 60))


def earnings(page, weight):
    """Ad revenue, purchases, total revenue and GMV, from their definitions."""
    price, ptr, ad_rate = (np.array(page["candidates"][n]) for n in ("price", "ptr", "ad_rate"))
    fee, seen = PLACEMENT.fee_rate, np.array(PLACEMENT.slot_weights)
    shown = np.argsort(-ptr * price * (fee + weight * ad_rate))[: len(seen)]
    worth = np.array([ad_rate * price, np.ones(len(price)), (ad_rate + fee) * price, price])
    return (worth * ptr)[:, shown] @ seen


def test_from_a_shadow_to_a_rollback_with_no_restart(project, tmp_path):
    project = copy_of(project, tmp_path / "shop", SETTINGS)
    here, log = {"project": project.root}, project.root / "decisions"
    pages = [impression(unit, SIZE, unit_id=unit, placement="search") for unit in range(UNITS)]

    def answers(stage, once):
        eventually(lambda: once(ask("probe")))
        return ask(stage)

    def ask(stage):
        batch = [page | {"impression_id": f"{stage}-{page['unit_id']}"} for page in pages]
        return pd.DataFrame(service.ask("/rerank_batch", {"impressions": batch})["decisions"])

    def units(decisions, arm):
        return set(decisions.index[decisions["arm"] == arm])

    register(project, fixed(2.0))
    with serving(project) as service:
        assert set(ask("before")["weight"]) == {0.25}
        rollout.shadow(**here)
        shadow = answers("shadow", lambda _: service.metric("darwo_model_workers", arm="shadow"))
        assert (set(shadow["weight"]), set(shadow["model_version"])) == ({0.25}, {""})

        rollout.start(share=0.1, **here)
        tenth = answers("tenth", lambda got: units(got, "challenger"))
        assert tenth.groupby("arm")["weight"].max().to_dict() == {"challenger": 2, "control": 0.25}
        rollout.ramp(0.5, **here)
        half = answers("half", lambda got: len(units(got, "challenger")) > UNITS / 3)
        assert units(tenth, "challenger") < units(half, "challenger")

        promote(**here)
        rollout.holdback(0.2, **here)
        held = units(answers("held", lambda got: units(got, "holdback")), "holdback")
        rollout.start(register(project, fixed(3.0)), share=0.5, **here)
        test = answers("test", lambda got: units(got, "challenger"))
        assert units(test, "holdback") == held

        register(project, fixed(4.0))
        assert step(project, fixed(1.5)) == "4"
        steered = answers("steered", lambda got: "4" in set(got["model_version"]))
        assert steered["arm"].equals(test["arm"])
        weights = steered.groupby("arm")["weight"].max().to_dict()
        assert weights == {"champion": 1.5, "challenger": 3, "holdback": 0.25}

        promote(2, **here)
        answers("promoted", lambda got: not units(got, "challenger"))
        rollback(**here)
        last = answers("last", lambda got: "2" not in set(got["model_version"]))
        assert (set(last["model_version"]), units(last, "holdback")) == ({"4", ""}, held)

        unit = min(held)
        assert service.ask("/weight", {"unit_id": unit})["weight"] == 0.25
        service.ask("/rerank", impression(marketplace="Atlantis"))
        eventually(lambda: service.metric("darwo_impressions_total", marketplace="(other)", arm=""))
        page = service.get("/metrics").text
        counted = {
            ranking: service.metric("darwo_expected_gmv_total", arm="challenger", ranking=ranking)
            for ranking in ("served", "today")
        }

    assert "Atlantis" not in page
    assert all(f"\n{name}{{" in page for name in re.findall(r"darwo_\w+", RULES))
    rows = pd.read_parquet(log)
    tested = rows[rows["arm"] == "challenger"]
    assert counted["served"] == pytest.approx(tested["expected_gmv"].sum() / SIZE)
    assert counted["today"] == pytest.approx(tested["today_gmv"].sum() / SIZE)

    for stage, ranking, weight in (
        ("shadow", "expected", 0.25),
        ("shadow", "shadow", 2.0),
        ("last", "today", 0.25),
        ("last", "expected", last["weight"][7]),
    ):
        own = rows[rows["impression_id"] == f"{stage}-7"]
        names = [f"{ranking}_{n}" for n in ("ad_revenue", "purchases", "total_revenue", "gmv")]
        assert list(own[names].iloc[-1]) == pytest.approx(earnings(pages[7], weight))
    own = rows[rows["impression_id"] == "shadow-7"].sort_values("position")
    assert list(own["item_id"][:6]) == shadow["slate"][7]
    assert own["model_version"].isna().all()
    assert (set(own["shadow_weight"]), own["shadow_position"].count()) == ({2.0}, 6)
    beside = rows[rows["impression_id"].str.startswith("test")]
    assert set(zip(beside["holdback"], beside["experiment"], beside["arm"], strict=True)) == {
        ("holdback", "holdback", "holdback"),
        ("holdback", "v1/v2", "champion"),
        ("holdback", "v1/v2", "challenger"),
    }

    [weighed] = pd.read_parquet(log / "_weight").itertuples()
    assert (weighed.unit_id, weighed.arm) == (str(unit), "holdback")
    assert len(read_log(str(log), Settings())) == rows["impression_id"].nunique()
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [log, *log.rglob("*")])

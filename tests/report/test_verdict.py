import numpy as np
import pytest

from darwo.evaluation.lifts import Lift
from darwo.report.calibration import Bin, Calibration, Reliability
from darwo.report.cautions import cautions
from darwo.report.comparison import Comparison, PolicyResult
from darwo.report.realised import Realised
from darwo.report.segments import Change, Segment
from darwo.report.verdict import verdict
from darwo.settings.schema import Settings

FAILS = {"gate_failures": ["Purchases may fall."]}
OFF_GOAL = {"meets_goal_in_training": False}


def lift(value):
    return Lift(value, value - 0.5, value + 0.5)


def result(policy, gain, **fields):
    given = {
        "policy": policy,
        "impressions": 1_000,
        "ad_revenue": lift(gain),
        "purchases": lift(0),
        "total_revenue": lift(0),
        "has_bonus": policy == "bonus",
        "meets_goal_in_training": True,
    }
    return PolicyResult(**dict.fromkeys(PolicyResult.__struct_fields__) | given | fields)


def decide(*results, selling_fees=0.0, out_of_reach=None):
    results = [result("fixed", 0), *results]
    earnings = {one.policy: np.array([[1.0, 0, selling_fees]]) for one in results}
    return verdict(Comparison(results, earnings, out_of_reach or {}), np.zeros((1, 3)), str.upper)


@pytest.mark.parametrize(
    ("results", "shipped", "headline"),
    [
        ([result("priced", 5), result("bonus", 6)], "bonus", "6.0% more"),
        ([result("priced", 5), result("bonus", 6, **FAILS)], "priced", "5.0% more"),
        ([result("priced", 5), result("greedy", 9, **OFF_GOAL)], "priced", "5.0% more"),
        ([result("priced", 5, **FAILS), result("greedy", 9, **OFF_GOAL)], "greedy", "9.0% more"),
        ([result("priced", 5, **FAILS)], None, "Ship nothing yet"),
        ([result("priced", 5, behind_champion=True)], None, "Keep the champion"),
        ([result("priced", 0.4), result("greedy", 9, **OFF_GOAL, **FAILS)], None, "current weight"),
    ],
)
def test_only_a_clear_gain_that_promotion_accepts_is_shipped(results, shipped, headline):
    found = decide(*results)
    assert (found.policy, found.command) == (shipped, shipped and shipped.upper())
    assert headline in found.headline


def test_it_says_what_a_weight_alone_gains_and_where_the_money_comes_from():
    found = decide(result("priced", 5), result("bonus", 6), selling_fees=-0.9)
    assert "Lower selling fees" in found.details[0]
    assert "priced policy gains 5.0%" in found.details[1]
    assert "selling fees" not in decide(result("priced", 5)).details[0]


def test_a_goal_out_of_reach_comes_with_its_remedy():
    assert "Relax it." in decide(out_of_reach={"priced": "Relax it."}).details


def test_evidence_against_the_verdict_is_stated():
    shipped = result("gbt", 5, realised=Realised(lift(5), lift(-3), lift(0), None), **OFF_GOAL)
    markets = [Segment("DE", 500, {"gbt": Change(lift(5), lift(-4), lift(0))})]
    doubled = Reliability(Bin(9_000, 0.2, 0.1, 0.09, 0.11), [])
    said = list(cautions(shipped, markets, Calibration(doubled, doubled), Settings()))
    causes = ["misses the goal", "'DE' (-4.0%)", "purchases by -3.0%", "miscalibrated", "A/B test"]
    assert [cause in caution for cause, caution in zip(causes, said, strict=True)] == [True] * 5
    assert list(cautions(result("priced", 5), [], None, Settings())) == said[-1:]

import pytest

from darwo.evaluation.lifts import Change, Lift
from darwo.ranking.measures import Earnings, Goal
from darwo.report.calibration import Calibration, Reliability
from darwo.report.cautions import cautions
from darwo.report.comparison import PolicyResult, PolicyResults
from darwo.report.realised import Realised
from darwo.report.segments import LabelResult
from darwo.report.verdict import headroom, verdict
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
        "total_revenue": lift(1),
        "gmv": lift(-2),
        "segments": (),
        "has_bonus": policy == "bonus",
        "meets_goal_in_training": True,
    }
    return PolicyResult(**dict.fromkeys(PolicyResult.__struct_fields__) | given | fields)


def decide(*results, maximize="ad_revenue", **fields):
    found = PolicyResults([result("fixed", 0, total_revenue=lift(0)), *results], **fields)
    return verdict(found, Goal(maximize=maximize), Earnings(1, 1, 3, 15), str.upper)


@pytest.mark.parametrize(
    ("results", "shipped", "headline"),
    [
        (
            [result("priced", 5), result("bonus", 6)],
            "bonus",
            "6.0% more ad revenue, for 2.0% less GMV",
        ),
        ([result("priced", 5), result("bonus", 6, **FAILS)], "priced", "5.0% more"),
        ([result("priced", 5), result("greedy", 9, **OFF_GOAL)], "priced", "5.0% more"),
        ([result("priced", 5, **FAILS), result("greedy", 9, **OFF_GOAL)], "greedy", "9.0% more"),
        ([result("priced", 5, **FAILS)], None, "Ship nothing yet"),
        ([result("priced", 5, behind_champion=True)], None, "Keep the champion"),
        ([result("priced", 0.4), result("greedy", 9, **OFF_GOAL, **FAILS)], None, "is clear yet"),
        ([result("greedy", 9, **OFF_GOAL, **FAILS)], None, "nothing to gain"),
    ],
)
def test_only_a_clear_gain_that_promotion_accepts_is_shipped(results, shipped, headline):
    found = decide(*results)
    assert (found.policy, found.command) == (shipped, shipped and shipped.upper())
    assert headline in found.headline


def test_it_says_what_a_weight_alone_gains_and_where_the_money_comes_from():
    found = decide(result("priced", 5), result("bonus", 6, total_revenue=lift(0.2)))
    assert "Lower selling fees" in found.details[0]
    assert "priced policy gains 5.0%" in found.details[1]
    assert "selling fees" not in decide(result("priced", 5)).details[0]


def test_a_goal_out_of_reach_comes_with_its_remedy():
    assert "Relax it." in decide(out_of_reach={"priced": "Relax it."}).details


def test_the_verdict_follows_the_objective():
    priced = result("priced", 5, total_revenue=lift(1.5))
    found = decide(priced, result("bonus", 6), maximize="total_revenue")
    assert found.headline.startswith("Ship the priced policy: 1.5% more total revenue")


def test_the_corrections_uncertainty_is_stated_but_does_not_hold_a_policy_back():
    found = decide(result("priced", 0, ad_revenue=Lift(2, -1, 5, sampling_margin=0.3)))
    assert found.policy == "priced"
    assert "too few purchases" in found.details[0]


def test_evidence_against_the_verdict_is_stated():
    def change(purchases):
        return {"ad_revenue": lift(5), "purchases": lift(purchases), "total_revenue": lift(0)}

    shipped = result("gbt", 5, realised=Realised(**change(-3), ranking=None), **OFF_GOAL)
    markets = [LabelResult("DE", 500, {"gbt": Change(**change(-4))})]
    wrong = [Reliability("ad_rate", [], True)]
    said = cautions(shipped, markets, Calibration(900, True, False, wrong), Settings())
    causes = ["misses the goal", "'DE' (purchases -4.0%)", "purchases by -3.0%", "miscalibrated"]
    assert [cause in caution for cause, caution in zip(causes, said, strict=True)] == [True] * 4
    corrected = Calibration(900, True, True, wrong)
    assert not list(cautions(result("priced", 5), [], corrected, Settings()))


@pytest.mark.parametrize(
    ("weights", "slates", "words"),
    [
        (2.02, 0.75, "100% of the most that any weights could, and 75% of the most that any"),
        (None, 1.01, "gains 100% of the most that any slates could."),
    ],
)
def test_no_policy_is_said_to_pass_a_limit(weights, slates, words):
    shares = {"share_of_weight_limit": weights, "share_of_slate_limit": slates}
    assert words in headroom([result("priced", 15, **shares)], "priced")


def test_a_policy_that_no_limit_binds_is_set_against_none():
    shares = {"share_of_weight_limit": None, "share_of_slate_limit": None}
    assert headroom([result("greedy", 30, **shares)], "greedy") == ""

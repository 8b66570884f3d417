"""All that `darwo compare` finds, as plain data for the terminal, the JSON and the page."""

from dataclasses import dataclass

from msgspec import Struct

from darwo import progress
from darwo.evaluation.judging import if_adverse
from darwo.evaluation.lifts import Change
from darwo.evaluation.wording import basis
from darwo.ranking.measures import Earnings
from darwo.ranking.model import Goal, Placement
from darwo.report.calibration import Calibration, all_candidates, calibration
from darwo.report.cautions import cautions
from darwo.report.comparison import Backtest, PolicyResult, judge_policies
from darwo.report.curves import Curve, fixed_weights, frontier
from darwo.report.objectives import ObjectiveResult, by_objective
from darwo.report.realised import Realised
from darwo.report.segments import Breakdown, Categories, LabelResult
from darwo.report.sensitivity import Sensitivity
from darwo.report.shipping import Shipping
from darwo.report.verdict import Verdict, leader, verdict
from darwo.training.calibration.limits import Limits
from darwo.training.policies import PAPERS
from darwo.training.today import SegmentToday


class LogFacts(Struct):
    impressions: int
    candidates: int
    fitted_on: int
    judged_on: int
    fingerprint: str


class Current(Struct):
    """Today's ranking, with the mean of each measure for one impression."""

    ad_revenue: float
    purchases: float
    total_revenue: float
    gmv: float
    realised: Realised | None
    sensitivity: Sensitivity | None


class Curves(Struct):
    fixed_weights: Curve
    weight_limit: Curve
    slate_limit: Curve


@dataclass(frozen=True, repr=False)
class Report:
    verdict: Verdict
    cautions: list[str]
    notes: list[str]
    """Of impressions that were left out."""
    basis: str
    """What the figures rest on."""
    purchases_seen: int | None
    """How many correct ptr. None where it is taken on trust."""
    if_adverse: Change | None
    """On trust: what the featured policy gives if higher ad rates sell less than ptr says."""
    featured: str
    """The policy to ship, or else the most promising."""
    policies: list[PolicyResult]
    champion: PolicyResult | None
    objectives: list[ObjectiveResult]
    out_of_reach: dict[str, str]
    limits: Limits
    kl_budget: float
    goal: Goal
    goal_by_segment: bool
    today: list[SegmentToday]
    placement: Placement
    quality_thresholds: dict[str, float]
    currency: str | None
    log: LogFacts
    current: Current
    marketplaces: list[LabelResult]
    categories: Categories | None
    calibration: Calibration | None
    curves: Curves

    @property
    def featured_result(self) -> PolicyResult:
        return next(result for result in self.policies if result.policy == self.featured)

    @property
    def rows(self) -> list[PolicyResult]:
        """Each policy, and then the champion."""
        return [*self.policies, *filter(None, [self.champion])]


def build_report(backtest: Backtest, shipping: Shipping) -> Report:
    found, dataset, settings = judge_policies(backtest), backtest.dataset, backtest.settings
    later, goal, correction = backtest.later, settings.goal, dataset.baseline.correction
    baseline, best = later.baseline, leader(found.results, goal)
    means = Earnings(*(later.target.today.sum(axis=0) / later.traffic.sum()).tolist())
    ruling = verdict(found, goal, means, shipping.command)
    with progress.step("Tracing the limits and breaking the results down"):
        calibrated = _calibration(backtest)
        marketplaces = Breakdown(later.impressions.marketplace, baseline, found.slates).largest()
        featured = {best.policy: found.slates[best.policy]}
        categories = Breakdown(later.impressions.category, baseline, featured)
        adverse = None if correction else if_adverse(found.models[best.policy], dataset.holdout)
        # The paper's policies know no objective but ad revenue.
        aimed = leader([one for one in found.results if one.policy not in PAPERS], goal)
        shipped = best if ruling.policy else None
        return Report(
            verdict=ruling,
            cautions=list(cautions(shipped, marketplaces, calibrated, settings)),
            notes=dataset.notes,
            basis=" ".join([*basis(correction, adverse), "Only an A/B test shows real lift."]),
            purchases_seen=correction.purchases if correction else None,
            if_adverse=adverse,
            featured=best.policy,
            policies=found.results,
            champion=found.champion,
            objectives=list(by_objective(backtest, aimed, shipping)),
            out_of_reach=found.out_of_reach,
            limits=backtest.limits,
            kl_budget=backtest.earlier.budget.kl_budget,
            goal=goal,
            goal_by_segment=settings.goal_by_segment,
            today=dataset.today,
            placement=later.placement,
            quality_thresholds=settings.quality_thresholds,
            currency=settings.currency,
            log=LogFacts(
                dataset.impressions,
                dataset.candidates,
                len(dataset.fit),
                len(dataset.holdout),
                dataset.fingerprint,
            ),
            current=Current(
                *means,
                backtest.replay.of(baseline.at_todays_weight) if backtest.replay else None,
                backtest.sellers.sensitivity(baseline.model),
            ),
            marketplaces=marketplaces,
            categories=categories.extremes(best.policy, goal.objective),
            calibration=calibrated,
            curves=_curves(backtest, [*found.results, *filter(None, [found.champion])]),
        )


def _calibration(backtest: Backtest) -> Calibration | None:
    """Without positions, an ad that did not sell may never have been shown, and tells nothing."""
    today, ads = backtest.dataset.baseline, backtest.dataset.ads
    if ads is None and backtest.replay:
        ads = all_candidates(today, backtest.earlier.impressions)
    return None if ads is None else calibration(ads, today)


def _curves(backtest: Backtest, results: list[PolicyResult]) -> Curves:
    later = backtest.later
    marked = [0.0, -later.goal.max_purchase_loss, *(result.purchases.value for result in results)]
    room = max(1.0, max(marked) - min(marked))
    span = (max(min(marked) - 0.2 * room, -100), max(marked) + 0.4 * room)
    return Curves(
        fixed_weights(later),
        frontier(later, backtest.earlier.budget, span),
        frontier(later, None, span),
    )

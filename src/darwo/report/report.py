"""All that `darwo compare` finds, as plain data for the terminal, the JSON and the page."""

from collections.abc import Callable

from msgspec import Struct

from darwo import progress
from darwo.ranking.model import Goal, Placement, Rule
from darwo.report.calibration import Calibration, calibration
from darwo.report.cautions import cautions
from darwo.report.comparison import Backtest, PolicyResult, compare
from darwo.report.curves import FixedWeights, Frontier, fixed_weights, frontier
from darwo.report.realised import Realised
from darwo.report.segments import Categories, Segment, Segments
from darwo.report.sensitivity import Sensitivity
from darwo.report.verdict import Verdict, leader, verdict
from darwo.training.calibration.limits import Limits, best_slates


class LogFacts(Struct):
    impressions: int
    candidates: int
    fitted_on: int
    judged_on: int
    fingerprint: str


class Current(Struct):
    """The current weight, with means for one impression."""

    ad_revenue: float
    purchases: float
    realised: Realised | None
    sensitivity: Sensitivity | None


class Curves(Struct):
    fixed_weights: FixedWeights
    weight_limit: Frontier
    slate_limit: Frontier


class Report(Struct):
    verdict: Verdict
    cautions: list[str]
    featured: str
    """The policy to ship, or else the most promising."""
    policies: list[PolicyResult]
    out_of_reach: dict[str, str]
    limits: Limits
    kl_budget: float
    goal: Goal
    placement: Placement
    quality_thresholds: dict[str, float]
    log: LogFacts
    current: Current
    marketplaces: list[Segment]
    categories: Categories | None
    calibration: Calibration | None
    curves: Curves


def build_report(backtest: Backtest, command: Callable[[str], str]) -> Report:
    """`command` gives the shell command that ships a policy."""
    comparison, dataset, later = compare(backtest), backtest.dataset, backtest.later
    best, today = leader(comparison.results), later.current
    ruling, featured = verdict(comparison, today.earnings, command), best.policy
    with progress.step("Tracing the limits and breaking the results down"):
        calibrated = calibration(today)
        marketplaces = Segments(
            later.impressions.marketplace, today.earnings, comparison.earnings
        ).largest()
        shipped = best if ruling.policy else None
        categories = Segments(
            later.impressions.category, today.earnings, {featured: comparison.earnings[featured]}
        )
        return Report(
            verdict=ruling,
            cautions=list(cautions(shipped, marketplaces, calibrated, backtest.settings)),
            featured=featured,
            policies=comparison.results,
            out_of_reach=comparison.out_of_reach,
            limits=backtest.limits,
            kl_budget=backtest.earlier.kl_budget,
            goal=later.goal,
            placement=later.placement,
            quality_thresholds=backtest.settings.quality_thresholds,
            log=LogFacts(
                dataset.impressions,
                dataset.candidates,
                len(dataset.fit),
                len(dataset.holdout),
                dataset.fingerprint,
            ),
            current=Current(
                float(today.ad_revenue.mean()),
                float(today.purchases.mean()),
                backtest.replay.of(today) if backtest.replay else None,
                backtest.sellers.sensitivity(backtest.current),
            ),
            marketplaces=marketplaces,
            categories=categories.extremes(featured),
            calibration=calibrated,
            curves=_curves(backtest, comparison.results),
        )


def _curves(backtest: Backtest, results: list[PolicyResult]) -> Curves:
    later, budget = backtest.later, backtest.earlier.kl_budget
    marked = [0.0, -later.goal.max_purchase_loss, *(result.purchases.value for result in results)]
    room = max(1.0, max(marked) - min(marked))
    span = (max(min(marked) - 0.35 * room, -100), max(marked) + 0.6 * room)
    return Curves(
        fixed_weights(later),
        frontier(later, lambda prices: later.totals(Rule(budget, prices)), span),
        frontier(later, lambda prices: best_slates(later, prices), span),
    )

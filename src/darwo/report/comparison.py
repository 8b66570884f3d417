"""Every policy, fitted on the earlier part of a log and judged on the later part."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import asdict

from darwo import progress
from darwo.evaluation.gate import against_champion, gate_failures, why_no_rival
from darwo.evaluation.lifts import Evaluation, evaluate, outcomes
from darwo.ranking.decider import Decider
from darwo.ranking.model import Floats, Model, Rule
from darwo.report.curves import ChosenWeights, chosen_weights
from darwo.report.realised import Realised, Replay
from darwo.report.sensitivity import Sellers, Sensitivity
from darwo.settings.schema import Settings
from darwo.training.calibration.limits import Limits, limits
from darwo.training.calibration.prices import GoalOutOfReachError
from darwo.training.dataset import Dataset
from darwo.training.fit import fit_model
from darwo.training.policies import POLICIES
from darwo.training.problem import Problem

_NEGLIGIBLE_LIMIT = 0.05
"""In percent. A share of less would be noise."""
_TIMED_IMPRESSIONS = 2_000


class PolicyResult(Evaluation, frozen=True):
    policy: str
    kl_budget: float
    fixed_weight: float | None
    has_regressor: bool
    has_bonus: bool
    meets_goal_in_training: bool
    gate_failures: list[str]
    behind_champion: bool
    """It passes the gate, and `promote` would still refuse it for earning clearly less."""
    share_of_weight_limit: float | None
    share_of_slate_limit: float | None
    microseconds: float
    """Processor time to decide an impression, in a batch."""
    weights: ChosenWeights
    realised: Realised | None
    sensitivity: Sensitivity | None

    @property
    def promotable(self) -> bool:
        return not self.gate_failures and not self.behind_champion


@dataclass(frozen=True)
class Backtest:
    """What all policies are fitted to and judged by."""

    dataset: Dataset
    settings: Settings
    champion: Model | None = None

    @cached_property
    def earlier(self) -> Problem:
        return Problem(self.dataset.fit, self.settings)

    @cached_property
    def later(self) -> Problem:
        return Problem(self.dataset.holdout, self.settings)

    @cached_property
    def limits(self) -> Limits:
        return limits(self.later, self.earlier.kl_budget)

    @cached_property
    def current(self) -> Model:
        return self.later.model(Rule(0.0, fixed_weight=self.settings.current_weight))

    @cached_property
    def replay(self) -> Replay | None:
        later = self.later
        possible = Replay.is_possible(later.impressions)
        return Replay(later.current, later.placement) if possible else None

    @cached_property
    def sellers(self) -> Sellers:
        return Sellers(self.later.impressions, self.current)


@dataclass(frozen=True)
class Comparison:
    results: list[PolicyResult]
    earnings: dict[str, Floats]
    """By policy: each later impression's ad revenue, purchases and organic revenue."""
    out_of_reach: dict[str, str]
    """By policy that cannot meet the goal: the cause and the remedy."""


def compare(backtest: Backtest) -> Comparison:
    comparison = Comparison([], {}, {})
    with progress.step("Fitting and judging each policy", len(POLICIES)) as advance:
        for policy in POLICIES:
            try:
                model = fit_model(backtest.earlier, policy)
            except GoalOutOfReachError as error:
                comparison.out_of_reach[policy] = str(error)
            else:
                result, comparison.earnings[policy] = _judge(backtest, model)
                comparison.results.append(result)
            advance(1)
    return comparison


def _judge(backtest: Backtest, model: Model) -> tuple[PolicyResult, Floats]:
    rule, evaluation = model.rule, evaluate(model, backtest.dataset.holdout)
    decisions = outcomes(model, backtest.dataset.holdout)
    failures = gate_failures(evaluation, model.goal, backtest.settings)
    slack = backtest.earlier.target.slack(backtest.earlier.totals(rule))
    result = PolicyResult(
        **asdict(evaluation),
        policy=model.policy,
        kl_budget=rule.kl_budget,
        fixed_weight=rule.fixed_weight,
        has_regressor=rule.regressor is not None,
        has_bonus=bool(rule.bonus_weights),
        meets_goal_in_training=bool(slack.min() >= 0),
        gate_failures=failures,
        behind_champion=not failures and _is_behind_champion(backtest, model),
        share_of_weight_limit=_share(evaluation, backtest.limits.weight),
        share_of_slate_limit=_share(evaluation, backtest.limits.slate),
        microseconds=_microseconds(backtest.later, rule),
        weights=chosen_weights(decisions, model.placement),
        realised=backtest.replay.of(decisions) if backtest.replay else None,
        sensitivity=backtest.sellers.sensitivity(model),
    )
    return result, np.array(decisions.earnings)


def _is_behind_champion(backtest: Backtest, model: Model) -> bool:
    champion, holdout = backtest.champion, backtest.dataset.holdout
    if champion is None or why_no_rival(champion, model, holdout, backtest.settings):
        return False
    return against_champion(champion, model, holdout)[1]


def _share(evaluation: Evaluation, limit: float | None) -> float | None:
    if limit is None or limit < _NEGLIGIBLE_LIMIT:
        return None
    return evaluation.ad_revenue.value / limit


def _microseconds(problem: Problem, rule: Rule) -> float:
    decider = Decider(problem.model(rule))
    sample = problem.impressions.part(slice(0, _TIMED_IMPRESSIONS))

    def seconds() -> float:
        started = time.thread_time()
        decider.decide_many(sample)
        return time.thread_time() - started

    return 1e6 * min(seconds() for _ in range(3)) / len(sample)

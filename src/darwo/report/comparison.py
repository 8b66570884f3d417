"""Every policy, fitted on the earlier part of a log and judged on the later part."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import asdict, replace

from darwo import progress
from darwo.evaluation.gate import against_champion, gate_failures, why_no_rival
from darwo.evaluation.judging import judge
from darwo.evaluation.lifts import Evaluation
from darwo.ranking.decider import Decider
from darwo.ranking.model import Ints, Model
from darwo.report.curves import Curve, chosen_weights
from darwo.report.realised import Realised, Replay
from darwo.report.sensitivity import Sellers, Sensitivity
from darwo.settings.schema import Settings
from darwo.training.calibration.limits import Limits, limits
from darwo.training.calibration.prices import GoalOutOfReachError
from darwo.training.dataset import Dataset
from darwo.training.fit import fit_model
from darwo.training.policies import PAPERS, POLICIES
from darwo.training.problem import Problem

_NEGLIGIBLE_LIMIT = 0.05
"""In percent. A share of less would be noise."""
_TIMED_IMPRESSIONS = 500


class Champion(NamedTuple):
    version: str
    model: Model


class PolicyResult(Evaluation, frozen=True, kw_only=True):
    policy: str
    version: str | None = None
    """The champion's. Other policies are not registered."""
    kl_budget: float
    fixed_weight: float | None
    """The one weight that it gives every impression, if it is fixed."""
    has_regressor: bool
    has_bonus: bool
    meets_goal_in_training: bool
    gate_failures: list[str]
    behind_champion: bool
    """It passes the gate, and `promote` would still refuse it for earning clearly less."""
    share_of_weight_limit: float | None
    share_of_slate_limit: float | None
    """None where the limit does not bind it: it has a bonus, or it gives up what the goal keeps."""
    microseconds: float
    """Processor time to decide an impression, in a batch."""
    weights: Curve
    realised: Realised | None
    sensitivity: Sensitivity | None

    @property
    def name(self) -> str:
        return "champion" if self.version else self.policy

    @property
    def promotable(self) -> bool:
        return not self.gate_failures and not self.behind_champion

    @property
    def gate(self) -> str:
        return "fails" if self.gate_failures else "behind" if self.behind_champion else "passes"


@dataclass(frozen=True)
class Backtest:
    """What all policies are fitted to and judged by."""

    dataset: Dataset
    settings: Settings
    champion: Champion | None = None

    @cached_property
    def earlier(self) -> Problem:
        return self.dataset.problem(self.settings)

    @cached_property
    def later(self) -> Problem:
        return self.earlier.on(self.dataset.holdout)

    @cached_property
    def limits(self) -> Limits:
        return limits(self.later, self.earlier.budget)

    @cached_property
    def replay(self) -> Replay | None:
        baseline = self.later.baseline
        return Replay(baseline) if Replay.is_possible(baseline) else None

    @cached_property
    def sellers(self) -> Sellers:
        return Sellers(self.later.baseline)

    @cached_property
    def rival(self) -> Model | None:
        """The champion, if `promote` would hold a new model to what it earns."""
        if self.champion is None:
            return None
        model, holdout = self.champion.model, self.dataset.holdout
        return None if why_no_rival(model, self.later.today, holdout, self.settings) else model


@dataclass
class PolicyResults:
    results: list[PolicyResult] = field(default_factory=list)
    champion: PolicyResult | None = None
    models: dict[str, Model] = field(default_factory=dict)
    slates: dict[str, Ints] = field(default_factory=dict)
    """By policy: what it shows on each later impression."""
    out_of_reach: dict[str, str] = field(default_factory=dict)
    """By policy that cannot meet the goal: the cause and the remedy."""


def judge_policies(backtest: Backtest) -> PolicyResults:
    found = PolicyResults()
    with progress.step("Fitting and judging each policy", len(POLICIES)) as advance:
        for policy in POLICIES:
            try:
                found.models[policy] = model = fit_model(backtest.earlier, policy)
            except GoalOutOfReachError as error:
                found.out_of_reach[policy] = str(error)
            else:
                result, found.slates[policy] = _judge(backtest, model)
                found.results.append(result)
            advance(1)
        if backtest.champion:
            version, model = backtest.champion
            # It decides by its own correction and prices, among the candidates that the others get.
            model = replace(model, quality_thresholds=backtest.settings.quality_thresholds)
            found.champion = _judge(backtest, model, version)[0]
    return found


def _judge(
    backtest: Backtest, model: Model, version: str | None = None
) -> tuple[PolicyResult, Ints]:
    earlier, later, rule = backtest.earlier, backtest.later, model.rule
    evaluation, decisions = judge(model, later.baseline), later.baseline.decide(model)
    failures = gate_failures(evaluation, later.goal, backtest.settings)
    meets_goal = not failures if version else _meets_goal(earlier, model)
    is_bound = meets_goal and not version and model.policy not in PAPERS
    gain = evaluation.of(later.goal.objective).value if is_bound else None
    is_one_weight = rule.fixed_weight is not None and len(set(decisions.weight.tolist())) == 1
    result = PolicyResult(
        **asdict(evaluation),
        policy=model.policy,
        version=version,
        kl_budget=rule.kl_budget,
        fixed_weight=float(decisions.weight[0]) if is_one_weight else None,
        has_regressor=rule.regressor is not None,
        has_bonus=bool(rule.bonus_weights),
        meets_goal_in_training=meets_goal,
        gate_failures=failures,
        behind_champion=not (failures or version) and _is_behind_champion(backtest, model),
        share_of_weight_limit=None if rule.bonus_weights else _share(gain, backtest.limits.weight),
        share_of_slate_limit=_share(gain, backtest.limits.slate),
        microseconds=_microseconds(later, model),
        weights=chosen_weights(later, decisions),
        realised=backtest.replay.of(decisions) if backtest.replay else None,
        sensitivity=backtest.sellers.sensitivity(model),
    )
    return result, decisions.slate


def _meets_goal(problem: Problem, model: Model) -> bool:
    """Calibration has shown that it does, if some weight gives today's slates."""
    rule = model.rule
    is_reproduced = not any(strip.logged_ratios for strip in model.strips.values())
    return (model.policy not in PAPERS and is_reproduced) or problem.meets_goal(rule)


def _is_behind_champion(backtest: Backtest, model: Model) -> bool:
    rival = backtest.rival
    return rival is not None and against_champion(rival, model, backtest.dataset.holdout)[1]


def _share(gain: float | None, limit: float | None) -> float | None:
    return None if gain is None or limit is None or limit < _NEGLIGIBLE_LIMIT else gain / limit


def _microseconds(problem: Problem, model: Model) -> float:
    decider, sample = Decider(model), problem.impressions.thinned(_TIMED_IMPRESSIONS)

    def seconds() -> float:
        started = time.thread_time()
        decider.decide_many(sample)
        return time.thread_time() - started

    return 1e6 * min(seconds() for _ in range(3)) / len(sample)

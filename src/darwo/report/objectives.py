"""The choice that finance will ask about: the most ad revenue, or the most total revenue."""

from collections.abc import Iterator
from typing import get_args

from darwo.evaluation.gate import gate_failures
from darwo.evaluation.judging import judge
from darwo.evaluation.lifts import Change, Evaluation
from darwo.ranking.measures import MEASURES, Goal, Objective
from darwo.report.comparison import Backtest, PolicyResult
from darwo.report.shipping import Shipping
from darwo.settings.file import overridden
from darwo.training.calibration.prices import GoalOutOfReachError
from darwo.training.policies import fit_policy


class ObjectiveResult(Change, frozen=True, kw_only=True):
    """A policy fitted for one objective, under the goal's guards."""

    maximize: Objective
    policy: str
    gate_failures: list[str]
    command: str

    @property
    def name(self) -> str:
        return f"most {Goal(maximize=self.maximize).objective.noun}"


def by_objective(
    backtest: Backtest, own: PolicyResult, shipping: Shipping
) -> Iterator[ObjectiveResult]:
    """`own` is for the goal's objective. One out of a set budget's reach is left out."""
    for objective in get_args(Objective):
        settings = overridden(backtest.settings, maximize=objective)
        found: Evaluation = own
        if objective != backtest.settings.maximize:
            problem = backtest.dataset.problem(settings)
            try:
                rule = fit_policy(problem, own.policy).rule
            except GoalOutOfReachError:
                continue
            found = judge(problem.model(rule, own.policy), backtest.later.baseline)
        yield ObjectiveResult(
            **{measure.name: found.of(measure) for measure in MEASURES},
            maximize=objective,
            policy=own.policy,
            gate_failures=gate_failures(found, settings.goal, settings),
            command=shipping.command(own.policy, maximize=objective),
        )

"""Fitting a policy into a model, or saying what would make its goal reachable."""

from contextlib import suppress

from darwo.ranking.model import Model
from darwo.settings.file import overridden
from darwo.training.calibration.prices import GoalOutOfReachError
from darwo.training.policies import Fitted, fit_policy
from darwo.training.problem import Problem


def fit_model(problem: Problem, policy: str) -> Model:
    """A model that decides with candidates. Raises GoalOutOfReachError."""
    return problem.model(fit_or_advise(problem, policy).rule, policy)


def fit_or_advise(problem: Problem, policy: str) -> Fitted:
    try:
        return fit_policy(problem, policy)
    except GoalOutOfReachError as remedy:
        budget = _budget_that_works(problem, policy)
        raise GoalOutOfReachError(
            f"No prices let the {policy} policy meet the goal within a KL budget of "
            f"{problem.budget.kl_budget:g}. {remedy}, or use --kl-budget {budget}."
        ) from None


def _budget_that_works(problem: Problem, policy: str) -> str:
    """The default budget always does, since it allows today's slates."""
    for share in (0.9, 0.99, 1.0):
        budget = problem.current_kl(share)
        if budget > problem.budget.kl_budget:
            looser = overridden(problem.settings, kl_budget=budget)
            with suppress(GoalOutOfReachError):
                fit_policy(Problem(problem.impressions, looser, problem.today), policy)
                return f"{budget:g}"
    return "unset"

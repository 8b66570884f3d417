"""The weight with the most ad revenue within the budget (Ge et al., ADKDD 2021, Eq 3)."""

from darwo.ranking.model import Rule
from darwo.training.policies import Fitted
from darwo.training.problem import Problem


def fit(problem: Problem) -> Fitted:
    return Fitted(Rule(problem.paper_kl_budget))

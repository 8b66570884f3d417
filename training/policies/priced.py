"""The weight with the highest value within the budget."""

from darwo.ranking.model import Rule
from darwo.training.calibration.prices import calibrate
from darwo.training.policies import Fitted
from darwo.training.problem import Problem


def fit(problem: Problem) -> Fitted:
    return Fitted(calibrate(problem, lambda prices: Rule(problem.kl_budget, prices)))

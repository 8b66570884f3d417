"""The weight with the highest value within the budget."""

from darwo.training.calibration.prices import calibrate
from darwo.training.policies import Fitted
from darwo.training.problem import Problem


def fit(problem: Problem) -> Fitted:
    return Fitted(calibrate(problem, problem.budget))

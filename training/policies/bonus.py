"""`priced`, or a bonus for each purchase where that is worth more.

After Lu, Zhang and Zhu, arXiv:2403.14862. A large bonus gives the order of ptr, so the budget
and the purchase floor can always be kept.
"""

from msgspec.structs import replace

from darwo.training.calibration.prices import calibrate
from darwo.training.policies import Fitted
from darwo.training.problem import Problem

# The weights at which the bonus is swept, as shares of the range. More add under 0.1 points.
_SHARES = (0.1, 0.4, 1.0)


def fit(problem: Problem) -> Fitted:
    lowest, highest = problem.placement.min_weight, problem.placement.max_weight
    weights = tuple(lowest + share * (highest - lowest) for share in _SHARES)
    floor = problem.settings.purchase_floor
    rule = replace(problem.budget, bonus_weights=weights, purchase_floor=floor)
    return Fitted(calibrate(problem, rule))

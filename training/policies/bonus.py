"""`priced`, or a bonus for each purchase where that is worth more.

After Lu, Zhang and Zhu, arXiv:2403.14862. A large bonus gives the order of ptr, so the budget
and the purchase floor can always be kept.
"""

from darwo.ranking.model import Prices, Rule
from darwo.training.calibrate import calibrate
from darwo.training.policies import Fitted
from darwo.training.problem import Problem


def fit(problem: Problem) -> Fitted:
    placement, floor = problem.placement, problem.settings.purchase_floor

    def rule_at(prices: Prices) -> Rule:
        # At this weight the score is in proportion to value, but for the bonus.
        weight = 1 / max(prices.organic, 1e-9)
        weight = min(max(weight, placement.min_weight), placement.max_weight)
        return Rule(problem.kl_budget, prices, bonus_weight=weight, purchase_floor=floor)

    return Fitted(calibrate(problem, rule_at))

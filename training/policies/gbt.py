"""Boosted trees that predict the weight from KL (Ge et al., ADKDD 2021, section 3.2.3)."""

from darwo.ranking.model import Regressor, Rule
from darwo.ranking.regressor import TRANSFORMED_KL
from darwo.training.policies import Fitted
from darwo.training.policies.boosting import boost
from darwo.training.policies.examples import Examples
from darwo.training.problem import Problem


def fit(problem: Problem) -> Fitted:
    examples = Examples.over_all_weights(problem)
    levels = examples.encode_context(examples.inputs[:, TRANSFORMED_KL])
    forest, regression = boost("gbt", examples.inputs, examples.weight, rounds=60, max_depth=5)
    return Fitted(Rule(problem.paper_kl_budget, regressor=Regressor(levels, forest)), regression)

"""A linear model of transformed KL, solved for the weight (Ge et al., ADKDD 2021, Eq 5 to 8)."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import solve
from scipy.sparse.linalg import spsolve

from darwo.ranking.aggregates import AGGREGATE_COUNT
from darwo.ranking.model import Levels, Regressor, Rule
from darwo.ranking.regressor import CATEGORY_LEVEL, INPUT_COUNT, MARKETPLACE_LEVEL, TRANSFORMED_KL
from darwo.training.policies import Fitted, Regression, r_squared
from darwo.training.policies.examples import Examples
from darwo.training.problem import Problem

# Too small to change the fit. It settles collinear inputs, and gives an unseen category 0.
_RIDGE = 1e-3
_ROUNDING = 1e-10
"""An input that varies by less than this share of its mean is constant."""


def fit(problem: Problem) -> Fitted:
    examples = Examples.over_all_weights(problem)
    inputs, weight = examples.inputs.copy(), examples.weight[:, None]
    target = examples.inputs[:, TRANSFORMED_KL]
    inputs[:, TRANSFORMED_KL] = 0
    numbers = np.hstack([inputs, weight, weight * inputs[:, :AGGREGATE_COUNT]])
    numbers -= (mean := numbers.mean(axis=0))
    spread = np.sqrt(np.einsum("ij,ij->j", numbers, numbers) / len(numbers))
    numbers /= (scale := np.where(spread > _ROUNDING * np.abs(mean), spread, 1.0))
    labels = [pd.factorize(column, sort=True) for _, column in examples.context().items()]
    context = sparse.hstack(
        [sparse.eye_array(len(names), format="csr")[of] for of, names in labels]
    )

    # Solving for the levels apart keeps thousands of categories sparse (Frisch-Waugh-Lovell).
    gram = (context.T @ context + _RIDGE * sparse.eye_array(context.shape[1])).tocsc()
    both = np.column_stack([numbers, target - target.mean()])
    effects = spsolve(gram, context.T @ both)
    rest = both - context @ effects
    moments = (rest.T @ rest + _RIDGE * np.eye(rest.shape[1]))[:-1]
    slopes = solve(moments[:, :-1], moments[:, -1], assume_a="pos")
    level = effects[:, -1] - effects[:, :-1] @ slopes
    r2 = r_squared(target, target.mean() + numbers @ slopes + context @ level)

    slopes = slopes / scale
    coefficients = np.insert(slopes, INPUT_COUNT, target.mean() - slopes @ mean)
    coefficients[[MARKETPLACE_LEVEL, CATEGORY_LEVEL, TRANSFORMED_KL]] = 1, 1, -1
    numbered = iter(level.tolist())
    levels = Levels(*({name: next(numbered) for name in names} for _, names in labels))
    regressor = Regressor(levels, coefficients=coefficients.tolist())
    regression = Regression("ols", {"target": "boxcox(1 + kl, -5)", "examples": len(target)}, r2)
    return Fitted(Rule(problem.paper_kl_budget, regressor=regressor), regression)

"""A linear model of transformed KL, solved for the weight (Ge et al., ADKDD 2021, Eq 5 to 8)."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from darwo.ranking.aggregates import AGGREGATE_COUNT
from darwo.ranking.model import Levels, Regressor, Rule
from darwo.ranking.regressor import CATEGORY_LEVEL, INPUT_COUNT, MARKETPLACE_LEVEL, TRANSFORMED_KL
from darwo.training.policies import Fitted, Regression
from darwo.training.policies.examples import Examples
from darwo.training.problem import Problem

# Too small to change the fit. It settles collinear inputs, and gives an unseen category 0.
_RIDGE = 1e-3


def fit(problem: Problem) -> Fitted:
    examples = Examples.over_all_weights(problem)
    inputs, weight = examples.inputs.copy(), examples.weight[:, None]
    target = examples.inputs[:, TRANSFORMED_KL]
    inputs[:, TRANSFORMED_KL] = 0
    scaler, encoder = StandardScaler(), OneHotEncoder()
    numbers = scaler.fit_transform(
        np.hstack([inputs, weight, weight * inputs[:, :AGGREGATE_COUNT]])
    )
    context = encoder.fit_transform(examples.context())

    # Solving for the levels apart keeps thousands of categories sparse (Frisch-Waugh-Lovell).
    gram = (context.T @ context + _RIDGE * sparse.identity(context.shape[1])).tocsc()
    both = np.column_stack([numbers, target - target.mean()])
    effects = spsolve(gram, context.T @ both)
    rest = both - context @ effects
    slopes = Ridge(_RIDGE, fit_intercept=False).fit(rest[:, :-1], rest[:, -1]).coef_
    level = effects[:, -1] - effects[:, :-1] @ slopes
    r2 = r2_score(target, target.mean() + numbers @ slopes + context @ level)

    slopes = slopes / scaler.scale_
    coefficients = np.insert(slopes, INPUT_COUNT, target.mean() - slopes @ scaler.mean_)
    coefficients[[MARKETPLACE_LEVEL, CATEGORY_LEVEL, TRANSFORMED_KL]] = 1, 1, -1
    numbered = iter(level.tolist())
    levels = Levels(*({name: next(numbered) for name in names} for names in encoder.categories_))
    regressor = Regressor(levels, coefficients=coefficients.tolist())
    regression = Regression("ols", {"target": "boxcox(1 + kl, -5)", "examples": len(target)}, r2)
    return Fitted(Rule(problem.paper_kl_budget, regressor=regressor), regression)

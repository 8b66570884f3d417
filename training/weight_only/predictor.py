"""A ridge regression of what each weight would earn, calibrated on rows that it did not see."""

from contextlib import suppress
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

from darwo.ranking.model import Floats, Goal, Ints, Predictor, Prices
from darwo.ranking.weight_only import CompiledPredictor, inputs_of, pick
from darwo.training.calibration.prices import GoalOutOfReachError, best_prices
from darwo.training.calibration.target import Target

_FEWEST_ROWS = 300
# The signal is faint, and a choice among noisy predictions picks the noise: trees did worse.
_PENALTY = 700.0
_LARGEST_CHANGE = 0.5
_HURDLES = (0.002, 0.006, 0.02)


def fit_predictor(
    histories: Floats, responses: Floats, goal: Goal, to_beat: float
) -> tuple[Predictor, float] | None:
    """The predictor and its out-of-fold R², if it meets the goal with more than `to_beat`.

    `responses` holds each row's earnings at each step of the ladder.
    """
    current = responses[:, 0]
    target = Target(goal, current.sum(axis=0))
    if len(histories) < _FEWEST_ROWS or not target.guarded.all():
        return None
    inputs = inputs_of(histories)
    spread = inputs.std(axis=0)
    scaling = CompiledPredictor(
        inputs.mean(axis=0), np.where(spread > 1e-9, spread, 1.0), np.empty(0)
    )
    rows = scaling.standardised(inputs)[:, :-1]

    # Changes are relative to the predicted level, as the true one is unknown when serving.
    logs = np.log(current + 0.01 * current.mean(axis=0) + 1e-12)
    level = np.exp(Ridge().fit(rows, logs).predict(rows))
    changes = (responses[:, 1:] - current[:, None]) / level[:, None]
    changes = changes.reshape(len(rows), -1).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
    labels = np.hstack([logs, changes])
    ridge = Ridge(np.array([1.0] * 3 + [_PENALTY] * changes.shape[1]))
    unseen = np.ascontiguousarray(cross_val_predict(ridge, rows, labels, cv=KFold(5)))

    def earn(hurdle: float, prices: Prices) -> Floats:
        return np.asarray(earnings_at(responses, pick(unseen, prices, hurdle)).sum(axis=0))

    best = None
    for hurdle in _HURDLES:
        with suppress(GoalOutOfReachError):
            prices = best_prices(target, partial(earn, hurdle))
            if (ad_revenue := earn(hurdle, prices)[0]) > to_beat * (1 + 1e-9):
                best, to_beat = (prices, hurdle), ad_revenue
    if best is None:
        return None
    ridge.fit(rows, labels)
    coefficients = np.vstack([ridge.coef_.T, ridge.intercept_])
    numbers = (scaling.centre.tolist(), scaling.spread.tolist(), coefficients.tolist())
    return Predictor(*numbers, *best), float(r2_score(changes, unseen[:, 3:]))


def earnings_at(responses: Floats, steps: Ints) -> Floats:
    return responses[np.arange(len(steps)), steps]

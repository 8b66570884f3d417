"""Picking a weight without the candidates, from a prediction of what each weight would earn.

There is a predictor for each thing that may be known: the request's own aggregates, the seed
item's history, or the category's. Each has its own prices, so the goal holds in any mix of them.
"""

import math
from typing import NamedTuple

import numpy as np

from darwo.ranking.aggregates import AGGREGATE_COUNT, AGGREGATE_NAMES
from darwo.ranking.decision import Decision, Source
from darwo.ranking.jit import kernel
from darwo.ranking.model import Floats, Ints, Model, Predictor, Prices
from darwo.ranking.profile import HISTORY_SIZE, PROFILE_SIZE, STAMP, ladder, stamp

_IS_PRICE = np.array([name.startswith("price") for name in AGGREGATE_NAMES])
_FURTHEST = 4.0
"""Standard deviations. A linear model must not be extrapolated to a request unlike the log."""


class CompiledPredictor(NamedTuple):
    """A Predictor's numbers as arrays."""

    centre: Floats
    spread: Floats
    coefficients: Floats

    @classmethod
    def of(cls, predictor: Predictor) -> "CompiledPredictor":
        return cls(*map(np.array, (predictor.centre, predictor.spread, predictor.coefficients)))

    def standardised(self, inputs: Floats) -> Floats:
        return _standardised(inputs, self.centre, self.spread)

    def predict(self, histories: Floats) -> Floats:
        return self.standardised(inputs_of(histories)) @ self.coefficients


class WeightOnlyDecider:
    def __init__(self, model: Model, version: str = "") -> None:
        self.model, self.version = model, version
        self._predictors = {
            name: (CompiledPredictor.of(predictor), predictor)
            for name, predictor in model.weight_only.predictors.items()
        }
        self._ladder, self._stamp = ladder(model.placement), stamp(model.placement)
        self.needs_history = bool(self._predictors.keys() - {"features"})

    def weigh(
        self,
        features: Floats | None,
        seed: Floats | None,
        group: Floats | None,
        marketplace: str = "",
    ) -> Decision:
        """`features` are in the marketplace's own currency; the histories come from the store."""
        history: Floats | None
        if features is not None:
            rate = self.model.placement.currency_rates.get(marketplace, 1.0)
            known, history = "features", as_history(features * np.where(_IS_PRICE, rate, 1.0))
        else:
            known, history = ("category", group) if seed is None else ("seed", seed)
            if history is not None and abs(history[STAMP] - self._stamp) > 1e-6:
                history = None
        weight = self.model.weight_only.fixed_weight
        source: Source = "fixed"
        if history is not None and known in self._predictors:
            compiled, predictor = self._predictors[known]
            step = pick(compiled.predict(history[None]), predictor.prices, predictor.hurdle)[0]
            weight, source = float(self._ladder[step]), "regressor"
        return Decision(weight, 0.0, None, None, None, source, None, self.version)

    def try_out(self) -> list[float]:
        """A weight from each predictor, for a made-up history. This also compiles them."""
        history = np.ones(HISTORY_SIZE)
        history[STAMP] = self._stamp
        known = (
            (history[:AGGREGATE_COUNT], None, None),
            (None, history, None),
            (None, None, history),
        )
        return [self.weigh(*one).weight for one in known]


def as_history(aggregates: Floats) -> Floats:
    """One set of aggregates or many, as histories in which nothing else is known."""
    history = np.zeros((*aggregates.shape[:-1], HISTORY_SIZE))
    history[..., :AGGREGATE_COUNT] = aggregates
    return history


def pick(predictions: Floats, prices: Prices, hurdle: float) -> Ints:
    """For each row, the step of the ladder with the highest predicted value.

    A row holds the logs of the current weight's earnings, then each other step's relative change.
    """
    return _pick(predictions, (1.0, float(prices.purchase), float(prices.organic)), float(hurdle))


@kernel
def _pick(predictions: Floats, prices: tuple[float, float, float], hurdle: float) -> Ints:
    steps = np.zeros(len(predictions), np.int64)
    for row in range(len(predictions)):
        own = predictions[row]
        ad, sold = math.exp(own[0]) * prices[0], math.exp(own[1]) * prices[1]
        organic = math.exp(own[2]) * prices[2]
        best = hurdle * (ad + sold + organic)
        for step in range(1, len(own) // 3):
            gain = ad * own[3 * step] + sold * own[3 * step + 1] + organic * own[3 * step + 2]
            if gain > best:
                best, steps[row] = gain, step
    return steps


@kernel
def inputs_of(histories: Floats) -> Floats:
    """Logs of the aggregates and of the current weight's earnings, each other step's relative
    change shrunk by how little history there is, and that shrinkage."""
    inputs, changes = np.empty((len(histories), STAMP + 1)), AGGREGATE_COUNT + 3
    for row in range(len(histories)):
        history = histories[row]
        trust = history[PROFILE_SIZE] / (history[PROFILE_SIZE] + 1)
        for i in range(changes):
            inputs[row, i] = math.log(max(history[i], 0.0) + 1e-6)
        for i in range(changes, STAMP):
            current = history[AGGREGATE_COUNT + (i - changes) % 3]
            inputs[row, i] = trust * min((history[i] - current) / (current + 1e-12), 1.0)
        inputs[row, STAMP] = trust
    return inputs


@kernel
def _standardised(inputs: Floats, centre: Floats, spread: Floats) -> Floats:
    """With a last column of ones, for the intercept."""
    scaled = np.empty((len(inputs), len(centre) + 1))
    for row in range(len(inputs)):
        for i in range(len(centre)):
            distance = (inputs[row, i] - centre[i]) / spread[i]
            scaled[row, i] = min(max(distance, -_FURTHEST), _FURTHEST)
        scaled[row, len(centre)] = 1.0
    return scaled

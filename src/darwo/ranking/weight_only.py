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
from darwo.ranking.model import Floats, Ints, Model, Predictor, Prices, SegmentKey
from darwo.ranking.profile import HISTORY_SIZE, PROFILE_SIZE, STAMP, STEPS, ladder, stamp
from darwo.ranking.terms import as_trained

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
            name: (CompiledPredictor.of(predictor), _by_segment(predictor), predictor.hurdle)
            for name, predictor in model.weight_only.predictors.items()
        }
        self._as_trained = as_trained(model)
        self._fixed = {own.key: own.fixed_weight for own in model.weight_only.segments}
        self._ladder, self._stamp = ladder(model.placement).tolist(), stamp(model.history_placement)
        self.needs_history = bool(self._predictors.keys() - {"features"})

    def weigh(
        self,
        features: Floats | None,
        seed: Floats | None,
        group: Floats | None,
        marketplace: str = "",
        placement: str = "",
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
        placement, marketplace = key = self._as_trained((placement, marketplace))
        weight = self._fixed.get(key, self.model.weight_only.fixed_weight)
        source: Source = "fixed"
        if history is not None and (steps := self.steps(known, key, history[None])) is not None:
            weight, source = self._ladder[steps[0]] if steps[0] else None, "regressor"
        if weight is None:
            weight = self.model.strip(placement).weight_in(marketplace)
        return Decision(weight, 0.0, None, None, None, source, None, self.version)

    def steps(self, known: str, key: SegmentKey, histories: Floats) -> Ints | None:
        """For each history, a step of the ladder. None if no predictor serves the segment."""
        if known not in self._predictors:
            return None
        compiled, segments, hurdle = self._predictors[known]
        prices, offsets = segments.get(key) or segments[None]
        if prices is None:
            return None
        return _pick(compiled.predict(histories) + offsets, prices, hurdle)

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


def _by_segment(predictor: Predictor) -> dict[SegmentKey | None, tuple[Floats | None, Floats]]:
    """Each segment's prices and offsets. None stands for any other."""
    outputs = len(predictor.coefficients[0])

    def vector(prices: Prices | None) -> Floats | None:
        if prices is None:
            return None
        return np.array([1.0, prices.purchase, prices.organic, prices.gmv])[: outputs // STEPS]

    return {None: (vector(predictor.prices), np.zeros(outputs))} | {
        (own.placement, own.marketplace): (vector(own.prices), np.array(own.offsets))
        for own in predictor.segments
    }


@kernel
def _pick(predictions: Floats, prices: Floats, hurdle: float) -> Ints:
    """For each row, the step of the ladder with the highest predicted value.

    A row holds the logs of today's earnings, then each other step's relative change.
    """
    steps, today, width = np.zeros(len(predictions), np.int64), np.empty(len(prices)), len(prices)
    for row in range(len(predictions)):
        best = 0.0
        for measure in range(width):
            today[measure] = math.exp(predictions[row, measure]) * prices[measure]
            best += hurdle * today[measure]
        for step in range(1, STEPS):
            gain = 0.0
            for measure in range(width):
                gain += today[measure] * predictions[row, width * step + measure]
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

"""The regressors' inputs, and their predictions without XGBoost's cost per call."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from darwo.ranking.aggregates import AGGREGATE_COUNT, AGGREGATE_NAMES
from darwo.ranking.jit import inner
from darwo.ranking.model import Floats, Forest
from darwo.ranking.proposal import PROBE_INPUTS

# A regressor's inputs are the aggregates, these three, the probes, then the aggregates' products.
MARKETPLACE_LEVEL, CATEGORY_LEVEL, TRANSFORMED_KL, PROBES = range(
    AGGREGATE_COUNT, AGGREGATE_COUNT + 4
)
INTERACTIONS = PROBES + PROBE_INPUTS
INPUT_COUNT = INTERACTIONS + math.comb(AGGREGATE_COUNT, 2)
_LOGGED = AGGREGATE_NAMES.index("ad_rate_max")
_LOG_SHIFT = 1e-4


class Trees(NamedTuple):
    """A forest as arrays, with one row for each tree."""

    feature: NDArray[np.uint32]
    threshold: NDArray[np.float32]
    leaf: Floats

    @classmethod
    def of(cls, forest: Forest | None) -> "Trees":
        forest = forest or Forest(depth=1, feature=[], threshold=[], leaf=[])
        leaves = 2**forest.depth
        return cls(
            np.array(forest.feature, np.uint32).reshape(-1, leaves - 1),
            np.array(forest.threshold, np.float32).reshape(-1, leaves - 1),
            np.array(forest.leaf, np.float64).reshape(-1, leaves),
        )


TREE_ARRAYS = (types.uint32[:, ::1], types.float32[:, ::1], types.float64[:, ::1])


@register_jitable  # type: ignore[untyped-decorator]
def transformed_kl(kl: Any) -> Any:
    """The paper's Box-Cox transform at -5. It needs a shift of 1: a tiny one ruins the fit."""
    return (1 - (1 + kl) ** -5.0) / 5


@inner
def complete_inputs(inputs: Floats) -> None:
    """Take logs of the size, price and ptr aggregates, and add the interactions."""
    for i in range(_LOGGED):
        inputs[i] = math.log(inputs[i] + _LOG_SHIFT)
    place = INTERACTIONS
    for i in range(AGGREGATE_COUNT):
        for j in range(i):
            inputs[place] = inputs[i] * inputs[j]
            place += 1


@inner
def walk_trees(trees: Trees, inputs: Floats) -> float:
    """The sum of the leaves that the inputs reach. XGBoost compares in single precision."""
    feature, threshold, leaf = trees
    one, splits = np.uint64(1), np.uint64(feature.shape[1])
    total = 0.0
    for tree in range(len(leaf)):
        node = np.uint64(0)
        while node < splits:
            right = np.float32(inputs[feature[tree, node]]) >= threshold[tree, node]
            node = node + node + one + np.uint64(right)
        total += leaf[tree, node - splits]
    return total


@inner
def solve_ols(coefficients: Floats, inputs: Floats) -> float:
    """The weight at which the predicted KL meets the budget: the paper's Eq 8.

    The coefficients are one for each input, the intercept, the weight's own, and one for each
    aggregate's product with the weight. The budget's is -1, so the sum is the excess at weight 0.
    """
    excess, slope = coefficients[INPUT_COUNT], coefficients[INPUT_COUNT + 1]
    for i in range(INPUT_COUNT):
        excess += coefficients[i] * inputs[i]
    for i in range(AGGREGATE_COUNT):
        slope += coefficients[INPUT_COUNT + 2 + i] * inputs[i]
    if slope > 0:
        return float(-excess / slope)
    return np.inf if excess <= 0 else -np.inf

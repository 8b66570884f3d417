"""The regressors of the correction to ptr. Fitting it and applying it share these functions.

An ad has six features: the logs of its ad rate, price and ptr less their means over the
impression's candidates, then those logs themselves. The basis is

- 1, for the level;
- the three relative logs, then the three means;
- the three products of two relative logs;
- for each feature, hinges that open outwards at six knots, so that a slope can bend;
- for each two relative logs, their four quadrants, with soft edges, for an error in one corner.

A feature's knots are nine numbers: the least value, three hinges, the median, three hinges and
the greatest value. Features are clipped to that range, so nothing is extrapolated far.
"""

import math

import numpy as np

from darwo.ranking.jit import inner
from darwo.ranking.model import Floats

FEATURES = ("ad_rate", "price", "ptr")
FEATURE_COUNT, KNOT_COUNT, MEDIAN, HINGES_EACH = 6, 9, 4, 6
SLOPES, MEANS, PRODUCTS, HINGES = 1, 4, 7, 10
QUADRANTS = HINGES + FEATURE_COUNT * HINGES_EACH
BASIS_SIZE = QUADRANTS + 3 * 4

Logs = tuple[float, float, float]
_LEAST_AD_RATE, _LEAST_PRICE, _LEAST_PTR = 2e-3, 1e-3, 1e-7
_LARGEST_EXPONENT = 10.0


@inner
def logs_of(ad_rate: float, price: float, ptr: float) -> Logs:
    return (
        math.log(max(ad_rate, _LEAST_AD_RATE)),
        math.log(max(price, _LEAST_PRICE)),
        math.log(max(ptr, _LEAST_PTR)),
    )


@inner
def mean_logs(ad_rate: Floats, price: Floats, ptr: Floats, exchange_rate: float) -> Logs:
    return (
        _mean_log(ad_rate, 1.0, _LEAST_AD_RATE),
        _mean_log(price, exchange_rate, _LEAST_PRICE),
        _mean_log(ptr, 1.0, _LEAST_PTR),
    )


@inner
def _mean_log(values: Floats, scale: float, least: float) -> float:
    """By a running product, which costs a tenth of a logarithm for each value."""
    total, product = 0.0, 1.0
    for value in values:
        product *= max(value * scale, least)
        if not 1e-150 < product < 1e150:
            total, product = total + math.log(product), 1.0
    return (total + math.log(product)) / max(len(values), 1)


@inner
def fill_basis(logs: Logs, means: Logs, knots: Floats, basis: Floats) -> None:
    basis[0] = 1.0
    for feature in range(FEATURE_COUNT):
        own = logs[feature] - means[feature] if feature < 3 else logs[feature - 3]
        own = min(max(own, knots[feature, 0]), knots[feature, KNOT_COUNT - 1])
        basis[SLOPES + feature] = own - knots[feature, MEDIAN]
        first = HINGES + feature * HINGES_EACH
        for hinge in range(3):
            basis[first + hinge] = max(knots[feature, 1 + hinge] - own, 0.0)
            basis[first + 3 + hinge] = max(own - knots[feature, MEDIAN + 1 + hinge], 0.0)
    for i in range(3):
        basis[MEANS + i] -= basis[SLOPES + i]
        j = (i + 1) % 3
        basis[PRODUCTS + i] = basis[SLOPES + i] * basis[SLOPES + j]
        one, other = _side(basis[SLOPES + i], knots, i), _side(basis[SLOPES + j], knots, j)
        for quadrant in range(4):
            across, up = one if quadrant % 2 else -one, other if quadrant // 2 else -other
            basis[QUADRANTS + 4 * i + quadrant] = max(across, 0.0) * max(up, 0.0)


@inner
def _side(offset: float, knots: Floats, feature: int) -> float:
    """From -1 to 1, reached at about the second hinge on either side of the median."""
    reach = (knots[feature, MEDIAN + 2] - knots[feature, MEDIAN - 2]) / 2
    return float(min(max(offset / max(reach, 1e-9), -1.0), 1.0))


@inner
def factor(logs: Logs, means: Logs, knots: Floats, coefficients: Floats) -> float:
    """How many times as often the ad sells as its ptr says."""
    basis, exponent = np.empty(BASIS_SIZE), 0.0
    fill_basis(logs, means, knots, basis)
    for i in range(BASIS_SIZE):
        exponent += coefficients[i] * basis[i]
    return math.exp(min(exponent, _LARGEST_EXPONENT))

"""A model as kernels take it: one NumPy record for each segment."""

import math
from collections.abc import Callable
from typing import Any, Protocol, get_type_hints

import numpy as np
from numba import from_dtype, types
from numpy.typing import NDArray

from darwo.ranking.correction import BASIS_SIZE, FEATURE_COUNT, KNOT_COUNT
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import MAX_SLOTS, Floats, Model, SegmentKey


class Terms(Protocol):
    """The record's fields. NaN stands for None."""

    min_weight: float
    max_weight: float
    current_weight: float
    fee_rate: float
    exchange_rate: float
    kl_budget: float
    fixed_weight: float
    tolerance: float
    purchase_floor: float
    marketplace_level: float
    slots: int
    allows_today: bool
    corrected: bool
    prices: Floats
    slot_weights: Floats
    knots: Floats
    coefficients: Floats


_SHAPES = {
    "prices": (MEASURE_COUNT,),
    "slot_weights": (MAX_SLOTS,),
    "knots": (FEATURE_COUNT, KNOT_COUNT),
    "coefficients": (BASIS_SIZE,),
}
RECORD = np.dtype(
    [
        (name, float, _SHAPES[name]) if name in _SHAPES else (name, kind)
        for name, kind in get_type_hints(Terms).items()
    ],
    align=True,
)
TERMS_ARRAY = types.Array(from_dtype(RECORD), 1, "C")
TermsArray = NDArray[Any]


def terms_of(model: Model, key: SegmentKey) -> TermsArray:
    """An array of one record."""
    shared, rule, sent_marketplace = model.placement, model.rule, key[1]
    placement, marketplace = key = as_trained(model)(key)
    strip, own = model.strip(placement), rule.at(key)
    current_weight = strip.weight_in(marketplace)
    fields: dict[str, Any] = {
        "min_weight": shared.min_weight,
        "max_weight": shared.max_weight,
        "current_weight": current_weight,
        "fee_rate": shared.fee_rate,
        "exchange_rate": shared.currency_rates.get(sent_marketplace, 1.0),
        "kl_budget": rule.kl_budget,
        "fixed_weight": current_weight if own.keeps_today else own.fixed_weight,
        "tolerance": own.tolerance,
        "purchase_floor": rule.purchase_floor,
        "slots": len(strip.slot_weights),
        "allows_today": rule.allows_today,
        "prices": own.prices.vector,
        "slot_weights": _padded(strip.slot_weights, MAX_SLOTS),
    }
    if rule.regressor:
        fields["marketplace_level"] = rule.regressor.levels.marketplace.get(marketplace, 0.0)
    if correction := model.correction:
        shifts = correction.by_placement.get(placement), correction.by_marketplace.get(marketplace)
        shift = sum(_padded(one or (), BASIS_SIZE) for one in shifts)
        fields["coefficients"] = np.array(correction.coefficients) + shift
        fields["knots"], fields["corrected"] = correction.knots, True
        factors = correction.slot_factors.get(placement, ())
        fields["slot_weights"][: len(factors)] *= factors
    terms = np.zeros(1, RECORD)
    for name, value in fields.items():
        terms[name] = math.nan if value is None else value
    return terms


def as_trained(model: Model) -> Callable[[SegmentKey], SegmentKey]:
    """A label that training never told apart is ignored, so callers may begin to send it."""
    only = (
        next(iter(model.strips))
        if len(model.strips) == 1 and model.marketplaces is not None
        else None
    )
    unnamed = model.marketplaces == ()
    return lambda key: (key[0] if only is None else only, "" if unnamed else key[1])


def known_labels(model: Model) -> tuple[set[str], set[str]]:
    """The placements and marketplaces whose terms may differ from those of any other."""
    rule, correction = model.rule, model.correction
    placements = {*model.strips, *(own.placement for own in rule.segments)}
    marketplaces = {*model.placement.currency_rates, *(own.marketplace for own in rule.segments)}
    marketplaces.update(*(strip.marketplace_weights for strip in model.strips.values()))
    if rule.regressor:
        marketplaces.update(rule.regressor.levels.marketplace)
    if correction:
        placements.update(correction.by_placement, correction.slot_factors)
        marketplaces.update(correction.by_marketplace)
    return placements, marketplaces


def _padded(values: Any, size: int) -> Floats:
    padded = np.zeros(size)
    padded[: len(values)] = values
    return padded

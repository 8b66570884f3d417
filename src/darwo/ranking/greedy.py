"""The paper's greedy search (Eq 3), exact, for use without a project."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from darwo.errors import InputError
from darwo.ranking.checks import check_ranges, in_range
from darwo.ranking.choice import Allowance, search_weights, shortlist_of
from darwo.ranking.jit import FLOATS, typed_kernel
from darwo.ranking.model import Floats, Model, Placement, usual_slot_weights
from darwo.ranking.slate import Valuation, candidate_table
from darwo.ranking.terms import TERMS_ARRAY, TermsArray, terms_of


class BestWeight(NamedTuple):
    weight: float
    kl: float
    within_budget: bool
    ad_revenue: float


def best_weight(
    price: ArrayLike,
    ptr: ArrayLike,
    ad_rate: ArrayLike,
    kl_budget: float = 0.1,
    *,
    slots: int = 6,
    slot_weights: Sequence[float] | None = None,
    fee_rate: float = 0.13,
    min_weight: float = 0.0,
    max_weight: float = 7.0,
    current_weight: float = 0.25,
) -> BestWeight:
    """The weight whose slate has the most expected ad revenue within the KL budget.

    If no weight keeps the budget, the one with the least KL; with no candidates, `current_weight`.
    `slot_weights`, if given, sets the number of slots.
    """
    try:
        price = np.ascontiguousarray(price, np.float64)
        ptr = np.ascontiguousarray(ptr, np.float64)
        ad_rate = np.ascontiguousarray(ad_rate, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"price, ptr and ad_rate must be lists of numbers: {error}") from None
    if price.ndim != 1 or not price.shape == ptr.shape == ad_rate.shape:
        raise InputError("price, ptr and ad_rate must be flat lists of the same length.")
    if not kl_budget >= 0:
        raise InputError(f"kl_budget is {kl_budget}, and must be 0 or more.")
    seen = None if slot_weights is None else tuple(slot_weights)
    placement = _placement(min_weight, max_weight, fee_rate, slots, seen)
    if len(price) == 0:
        return BestWeight(current_weight, 0.0, True, 0.0)
    weight, kl, ad_revenue = _greedy(price, ptr, ad_rate, *placement, float(kl_budget))
    if math.isnan(weight):
        check_ranges(price, ptr, ad_rate, None)
    return BestWeight(weight, kl, kl <= float(kl_budget), ad_revenue)


@lru_cache(maxsize=16)
def _placement(
    lowest: float, highest: float, fee_rate: float, slots: int, seen: tuple[float, ...] | None
) -> tuple[Floats, TermsArray]:
    seen = usual_slot_weights(slots) if seen is None else seen
    if not 0 <= lowest < highest < math.inf:
        raise InputError("min_weight must be 0 or more, and below a finite max_weight.")
    if not 0 <= fee_rate <= 1:
        raise InputError(f"fee_rate is {fee_rate}, and must be a fraction from 0 to 1.")
    if not seen or not all(0 <= weight < math.inf for weight in seen):
        raise InputError("There must be at least one slot, and slot_weights must be 0 or more.")
    model = Model.of_today(Placement((), lowest, lowest, highest, fee_rate))
    return np.array(seen, np.float64), terms_of(model, ("", ""))


@typed_kernel(*[FLOATS] * 4, TERMS_ARRAY, FLOATS.dtype)
def _greedy(
    price: Floats,
    ptr: Floats,
    ad_rate: Floats,
    slot_weights: Floats,
    terms: TermsArray,
    kl_budget: float,
) -> tuple[float, float, float]:
    """The weight, its KL and its ad revenue; all NaN if a value is out of range."""
    if not in_range(price, ptr, ad_rate, price[:0]):
        return math.nan, math.nan, math.nan
    table = candidate_table(price, ptr, ad_rate, price[:0], terms[0])
    valuation = Valuation(terms, slot_weights[: len(price)].copy(), (0.0, 0.0, 0.0))
    best, _ = search_weights(shortlist_of(table, valuation), Allowance(kl_budget, 0.0))
    return best.weight, best.kl, best.earned.ad_revenue

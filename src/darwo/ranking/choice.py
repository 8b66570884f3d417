"""Searching one impression's slates for the most valuable one that is allowed."""

from typing import NamedTuple

import numpy as np

from darwo.ranking.jit import inner
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import Valuation, earnings, fill_slate, highest_ptr, slate_kl, value
from darwo.ranking.sweep import Option, Path, bonus_path, contenders, rivals, sweep
from darwo.ranking.terms import Terms

# Multiples of the weight and the bonus that would be best if ptr were right.
_FURTHEST = (2.5, 2.0)
_NEARBY = (
    *((weight, 0.0) for weight in (0.1, 0.35, 0.7, 1.3)),
    *((weight, 0.4) for weight in (0.35, 0.7, 1.3)),
    *((0.4, 1.0), (0.7, 1.0), (1.5, 1.2), (1.0, 2.0), _FURTHEST),
)
_LEAST_BONUS = 0.1
"""Of a purchase's fees, so that a bonus is tried even where purchases have no price."""
# Scores often tie at a round weight such as 0, where a caller's sort could differ from ours.
_EDGE = 1e-5


class Shortlist(NamedTuple):
    """An impression, cut down to the candidates that some weight could show."""

    pool: Floats
    best_ptr: Floats
    valuation: Valuation
    slate: Ints
    """The rows of the pool that were last ranked."""
    scores: Floats


class Allowance(NamedTuple):
    """What each slate of an impression must keep to."""

    kl_budget: float
    least_purchases: float


@inner
def inside(weight: float, terms: Terms) -> float:
    edge = _EDGE * (terms.max_weight - terms.min_weight)
    return min(max(weight, terms.min_weight + edge), terms.max_weight - edge)


@inner
def weight_path(terms: Terms) -> Path:
    return Path(terms.min_weight, terms.max_weight, False, 0.0)


@inner
def shortlist_of(table: Floats, valuation: Valuation) -> Shortlist:
    size = len(valuation.slot_weights)
    pool = contenders(table, size, weight_path(valuation.segment[0]))
    slate, scores = np.empty(size, np.int64), np.empty(size)
    return Shortlist(pool, highest_ptr(table, size), valuation, slate, scores)


@inner
def option_at(
    table: Floats, shortlist: Shortlist, weight: float, bonus: float
) -> tuple[Option, bool]:
    """Rank the table, which is the pool or all candidates. Also returns whether rows tied."""
    tied = fill_slate(table, weight, bonus, shortlist.slate, shortlist.scores)
    kl = slate_kl(shortlist.best_ptr, table, shortlist.slate)
    earned = earnings(table, shortlist.slate, shortlist.valuation)
    return Option(weight, weight, weight, bonus, kl, earned), tied


@inner
def allowance_of(table: Floats, shortlist: Shortlist, today: Option) -> Allowance:
    terms, floor = shortlist.valuation.segment[0], 0.0
    if terms.purchase_floor:
        order_of_ptr = bonus_path(table, shortlist.best_ptr, 1.0).end
        most = option_at(table, shortlist, 1.0, order_of_ptr)[0].earned.purchases
        floor = terms.purchase_floor * most * (1 - 1e-12)
    return Allowance(max(terms.kl_budget, today.kl if terms.allows_today else 0.0), floor)


@inner
def merit(option: Option, terms: Terms, allowance: Allowance) -> tuple[bool, float, float]:
    """Allowed options come first, by value. The others follow by KL."""
    worth = value(option.earned, terms)
    if option.kl <= allowance.kl_budget and option.earned.purchases >= allowance.least_purchases:
        return True, worth, -option.kl
    return False, -option.kl, worth


@inner
def _best(options: list[Option], terms: Terms, allowance: Allowance) -> Option:
    best, best_merit = options[0], (False, -np.inf, -np.inf)
    for option in options:
        own = merit(option, terms, allowance)
        if own > best_merit:
            best, best_merit = option, own
    return best


@inner
def search_weights(shortlist: Shortlist, allowance: Allowance) -> tuple[Option, bool]:
    """The best of all weights, and whether rows tied."""
    terms = shortlist.valuation.segment[0]
    options = sweep(shortlist.pool, shortlist.best_ptr, shortlist.valuation, weight_path(terms))
    best, tied = _best(options, terms, allowance), False
    if best.kl > allowance.kl_budget:
        # A tie at either end of the range gives a slate of its own, which may keep the budget.
        for weight in (terms.min_weight, terms.max_weight):
            end, end_tied = option_at(shortlist.pool, shortlist, weight, 0.0)
            if end.kl < best.kl * (1 - 1e-9):
                best, tied = end, end_tied
    return best, tied


@inner
def _terms_of_value(terms: Terms) -> tuple[float, float]:
    """The weight and bonus at which the score is in proportion to value, at the usual fee rate."""
    _, purchase, organic, gmv = terms.prices
    weight = 1 / max(organic + gmv / max(terms.fee_rate, 1e-12), 1e-12)
    return weight, weight * purchase / terms.exchange_rate


@inner
def _best_nearby(
    table: Floats, shortlist: Shortlist, allowance: Allowance, best: Option, tied: bool
) -> tuple[Option, bool]:
    """Under a correction no score is in proportion to value, so terms around `best` are tried.

    `best` was the last to be ranked.
    """
    terms, weight = shortlist.valuation.segment[0], best.weight
    fees = best.earned.total_revenue / max(best.earned.purchases, 1e-300) / terms.exchange_rate
    bonus = best.bonus + _LEAST_BONUS * weight * fees
    heaviest = inside(_FURTHEST[0] * weight, terms)
    corners = ((0.0, 0.0), (2 * heaviest, 0.0), (0.0, 2 * _FURTHEST[1] * bonus))
    pool, most = rivals(table, shortlist.slate, corners), value(best.earned, terms)
    for more_weight, more_bonus in _NEARBY:
        near = inside(more_weight * weight, terms), more_bonus * bonus
        tied |= fill_slate(pool, near[0], near[1], shortlist.slate, shortlist.scores)
        # KL costs more than ranking the pool, so only a slate that would win is checked.
        if value(earnings(pool, shortlist.slate, shortlist.valuation), terms) > most:
            option = option_at(pool, shortlist, near[0], near[1])[0]
            if merit(option, terms, allowance)[0]:
                best, most = option, value(option.earned, terms)
    return best, tied


@inner
def search_bonuses(
    table: Floats, shortlist: Shortlist, allowance: Allowance, weights: Floats
) -> tuple[Option, bool]:
    """The best of all weights and of all bonuses at these weights, and whether rows tied."""
    terms = shortlist.valuation.segment[0]
    weight, bonus = _terms_of_value(terms)
    if terms.min_weight < weight < terms.max_weight:
        ideal, tied = option_at(table, shortlist, weight, bonus)
        if merit(ideal, terms, allowance)[0]:
            if terms.corrected:
                return _best_nearby(table, shortlist, allowance, ideal, tied)
            return ideal, tied
    best, tied = search_weights(shortlist, allowance)
    for weight in weights:
        bonuses = bonus_path(table, shortlist.best_ptr, weight)
        pool = contenders(table, len(shortlist.best_ptr), bonuses)
        options = sweep(pool, shortlist.best_ptr, shortlist.valuation, bonuses)
        rival = _best(options, terms, allowance)
        if merit(rival, terms, allowance) > merit(best, terms, allowance):
            best = rival
    return best, tied

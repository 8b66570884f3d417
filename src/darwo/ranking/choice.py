"""Searching one impression's slates for the most valuable one that is allowed."""

from typing import NamedTuple

import numpy as np

from darwo.ranking.jit import inner
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import Valuation, earnings, fill_slate, highest_ptr, slate_kl, value
from darwo.ranking.sweep import Option, Path, bonus_path, contenders, sweep
from darwo.ranking.terms import Terms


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
def search_bonuses(
    table: Floats, shortlist: Shortlist, allowance: Allowance, weights: Floats
) -> tuple[Option, bool]:
    """The best of all weights and of all bonuses at these weights, and whether rows tied."""
    terms = shortlist.valuation.segment[0]
    weight, bonus = _terms_of_value(terms)
    in_range = terms.min_weight < weight < terms.max_weight
    weight = min(max(weight, terms.min_weight), terms.max_weight)
    ideal, ideal_tied = option_at(table, shortlist, weight, bonus)
    is_allowed = in_range and merit(ideal, terms, allowance)[0]
    if is_allowed and not terms.corrected:
        return ideal, ideal_tied
    best, tied = search_weights(shortlist, allowance)
    if is_allowed and merit(ideal, terms, allowance) > merit(best, terms, allowance):
        best, tied = ideal, ideal_tied
    for weight in weights:
        bonuses = bonus_path(table, shortlist.best_ptr, weight)
        pool = contenders(table, len(shortlist.best_ptr), bonuses)
        options = sweep(pool, shortlist.best_ptr, shortlist.valuation, bonuses)
        rival = _best(options, terms, allowance)
        if merit(rival, terms, allowance) > merit(best, terms, allowance):
            best = rival
    return best, tied

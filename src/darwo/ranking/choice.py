"""Valuing the slates of one impression, and searching for the best."""

from typing import NamedTuple

import numpy as np

from darwo.ranking.jit import inner
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import Earnings, earnings, fill_slate, highest_ptr, slate_kl
from darwo.ranking.sweep import Option, Path, bonus_path, contenders, sweep


class Terms(NamedTuple):
    """A rule and its placement as numbers. NaN stands for None."""

    min_weight: float
    max_weight: float
    current_weight: float
    fee_rate: float
    kl_budget: float
    purchase_price: float
    organic_price: float
    fixed_weight: float
    tolerance: float
    purchase_floor: float


class Shortlist(NamedTuple):
    """An impression, cut down to the candidates that some weight could show."""

    pool: Floats
    best_ptr: Floats
    slot_weights: Floats
    exchange_rate: float
    slate: Ints
    """The rows of the pool that were last ranked."""
    scores: Floats


@inner
def shortlist_of(
    table: Floats, terms: Terms, slot_weights: Floats, exchange_rate: float
) -> Shortlist:
    size = min(len(slot_weights), len(table))
    pool = contenders(table, size, Path(terms.min_weight, terms.max_weight, False, 0.0))
    slate, scores = np.empty(size, np.int64), np.empty(size)
    return Shortlist(pool, highest_ptr(table, size), slot_weights, exchange_rate, slate, scores)


@inner
def value(earned: Earnings, terms: Terms, exchange_rate: float) -> float:
    money = earned.ad_revenue + terms.organic_price * earned.organic_revenue
    return money * exchange_rate + terms.purchase_price * earned.purchases


@inner
def terms_of_value(
    purchase_price: float, organic_price: float, exchange_rate: float
) -> tuple[float, float]:
    """The weight and bonus at which the score is in proportion to value: no slate beats theirs."""
    weight = 1 / max(organic_price, 1e-12)
    return weight, weight * purchase_price / exchange_rate


@inner
def option_at(
    table: Floats, shortlist: Shortlist, weight: float, bonus: float
) -> tuple[Option, bool]:
    """Rank the table, which is the pool or all candidates. Also returns whether rows tied."""
    tied = fill_slate(table, weight, bonus, shortlist.slate, shortlist.scores)
    kl = slate_kl(shortlist.best_ptr, table, shortlist.slate)
    earned = earnings(table, shortlist.slate, shortlist.slot_weights)
    return Option(weight, weight, weight, bonus, kl, earned), tied


@inner
def _rank(option: Option, shortlist: Shortlist, terms: Terms) -> tuple[bool, float, float]:
    """Options that keep the guards come first, by value. The others follow by KL."""
    worth, floor = value(option.earned, terms, shortlist.exchange_rate), 0.0
    for slot in range(len(shortlist.best_ptr) if terms.purchase_floor else 0):
        floor += terms.purchase_floor * shortlist.slot_weights[slot] * shortlist.best_ptr[slot]
    if option.kl <= terms.kl_budget and option.earned.purchases >= floor * (1 - 1e-12):
        return True, worth, -option.kl
    return False, -option.kl, worth


@inner
def _best(options: list[Option], shortlist: Shortlist, terms: Terms) -> Option:
    best, best_rank = options[0], (False, -np.inf, -np.inf)
    for option in options:
        rank = _rank(option, shortlist, terms)
        if rank > best_rank:
            best, best_rank = option, rank
    return best


@inner
def search_weights(shortlist: Shortlist, terms: Terms) -> tuple[Option, bool]:
    """The best of all weights, and whether rows tied."""
    weights = Path(terms.min_weight, terms.max_weight, False, 0.0)
    options = sweep(shortlist.pool, shortlist.best_ptr, shortlist.slot_weights, weights)
    best, tied = _best(options, shortlist, terms), False
    if best.kl > terms.kl_budget:
        # A tie at either end of the range gives a slate of its own, which may keep the budget.
        for weight in (terms.min_weight, terms.max_weight):
            end, end_tied = option_at(shortlist.pool, shortlist, weight, 0.0)
            if end.kl < best.kl * (1 - 1e-9):
                best, tied = end, end_tied
    return best, tied


@inner
def search_bonuses(
    table: Floats, shortlist: Shortlist, terms: Terms, weights: Floats
) -> tuple[Option, bool]:
    """The best of all weights and of all bonuses at these weights, and whether rows tied."""
    weight, bonus = terms_of_value(
        terms.purchase_price, terms.organic_price, shortlist.exchange_rate
    )
    if terms.min_weight < weight < terms.max_weight:
        ideal, tied = option_at(table, shortlist, weight, bonus)
        if _rank(ideal, shortlist, terms)[0]:
            return ideal, tied
    best, tied = search_weights(shortlist, terms)
    for weight in weights:
        bonuses = bonus_path(table, shortlist.best_ptr, weight)
        pool = contenders(table, len(shortlist.best_ptr), bonuses)
        options = sweep(pool, shortlist.best_ptr, shortlist.slot_weights, bonuses)
        rival = _best(options, shortlist, terms)
        if _rank(rival, shortlist, terms) > _rank(best, shortlist, terms):
            best = rival
    return best, tied

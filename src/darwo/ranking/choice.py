"""Choosing one impression's terms: check a proposal on the candidates, and search if it fails."""

import math
from typing import NamedTuple

import numpy as np

from darwo.ranking.decision import SOURCES
from darwo.ranking.jit import inner
from darwo.ranking.model import Floats, Ints
from darwo.ranking.slate import ROW, Earnings, earnings, fill_slate, highest_ptr, slate_kl
from darwo.ranking.sweep import Option, Path, bonus_path, contenders, sweep

REGRESSOR, SEARCH, FIXED = (SOURCES.index(name) for name in ("regressor", "search", "fixed"))
RIVALS = (0.0, 0.06, 0.17, 0.4, 1.0)
"""The weights that a proposal is compared with, as shares of the range."""
# Scores often tie at a round weight such as 0, where a caller's sort could differ from ours.
_EDGE = 1e-5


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
    bonus_weight: float
    purchase_floor: float


class Choice(NamedTuple):
    option: Option
    source: int
    tied: bool


@inner
def value(earned: Earnings, terms: Terms, exchange_rate: float) -> float:
    money = earned.ad_revenue + terms.organic_price * earned.organic_revenue
    return money * exchange_rate + terms.purchase_price * earned.purchases


@inner
def _inside(weight: float, terms: Terms) -> float:
    edge = _EDGE * (terms.max_weight - terms.min_weight)
    return min(max(weight, terms.min_weight + edge), terms.max_weight - edge)


@inner
def _best(
    options: list[Option], terms: Terms, exchange_rate: float, least_purchases: float
) -> Option:
    """The most valuable option that keeps the guards, or else the one with the least KL."""
    best, best_rank = options[0], (False, -np.inf, -np.inf)
    for option in options:
        worth = value(option.earned, terms, exchange_rate)
        allowed = option.kl <= terms.kl_budget and option.earned.purchases >= least_purchases
        rank = (True, worth, -option.kl) if allowed else (False, -option.kl, worth)
        if rank > best_rank:
            best, best_rank = option, rank
    return best


@inner
def _option_at(
    table: Floats,
    best_ptr: Floats,
    slot_weights: Floats,
    weight: float,
    bonus: float,
    slate: Ints,
    scores: Floats,
) -> tuple[Option, bool]:
    tied = fill_slate(table, weight, bonus, slate, scores)
    kl, earned = slate_kl(best_ptr, table, slate), earnings(table, slate, slot_weights)
    return Option(weight, weight, weight, bonus, kl, earned), tied


@inner
def choose(
    table: Floats,
    terms: Terms,
    slot_weights: Floats,
    exchange_rate: float,
    proposal: float,
    slate: Ints,
) -> Choice:
    """Decide an impression that has candidates, and fill `slate` with their rows."""
    size, scores = len(slate), np.empty(len(slate))
    best_ptr = highest_ptr(table, size)
    pool, weight, bonus, source, tied = table, terms.fixed_weight, 0.0, FIXED, False
    if math.isnan(weight):
        weights = Path(terms.min_weight, terms.max_weight, False, 0.0)
        pool = contenders(table, size, weights)
        weight, source = _inside(proposal, terms), REGRESSOR
        passes = not math.isnan(proposal)
        if passes:
            passes, tied = _check(pool, best_ptr, slot_weights, terms, exchange_rate, weight)
        if not passes:
            best, ends_tied = _search(table, pool, best_ptr, slot_weights, terms, exchange_rate)
            weight, bonus, source, tied = best.weight, best.bonus, SEARCH, tied or ends_tied
            pool = table if bonus > 0 else pool
    option, slate_tied = _option_at(pool, best_ptr, slot_weights, weight, bonus, slate, scores)
    for slot in range(size):
        slate[slot] = int(pool[slate[slot], ROW])
    return Choice(option, source, tied or slate_tied)


@inner
def _check(
    pool: Floats,
    best_ptr: Floats,
    slot_weights: Floats,
    terms: Terms,
    exchange_rate: float,
    proposal: float,
) -> tuple[bool, bool]:
    """Whether the proposal keeps the budget, and no rival that keeps it is clearly worth more.

    The first rival is the current weight, which gets no tolerance. Also returns whether rows tied.
    """
    slate, scores = np.empty(len(best_ptr), np.int64), np.empty(len(best_ptr))
    own, tied = _option_at(pool, best_ptr, slot_weights, proposal, 0.0, slate, scores)
    if own.kl > terms.kl_budget or math.isnan(terms.tolerance):
        return own.kl <= terms.kl_budget, tied
    worth = value(own.earned, terms, exchange_rate)
    weight, allowance = terms.current_weight, 1.0
    for rival in range(len(RIVALS) + 1):
        if rival > 0:
            weight = terms.min_weight + RIVALS[rival - 1] * (terms.max_weight - terms.min_weight)
            weight, allowance = _inside(weight, terms), 1 - terms.tolerance
        tied |= fill_slate(pool, weight, 0.0, slate, scores)
        beats = allowance * value(earnings(pool, slate, slot_weights), terms, exchange_rate) > worth
        if beats and slate_kl(best_ptr, pool, slate) <= terms.kl_budget:
            return False, tied
    return True, tied


@inner
def _search(
    table: Floats,
    pool: Floats,
    best_ptr: Floats,
    slot_weights: Floats,
    terms: Terms,
    exchange_rate: float,
) -> tuple[Option, bool]:
    """The best of all weights, and of all bonuses if the rule has them; and whether rows tied."""
    size, tied, least_purchases = len(best_ptr), False, 0.0
    for slot in range(size):
        least_purchases += terms.purchase_floor * slot_weights[slot] * best_ptr[slot] * (1 - 1e-12)
    weights = Path(terms.min_weight, terms.max_weight, False, 0.0)
    options = sweep(pool, best_ptr, slot_weights, weights)
    if not math.isnan(terms.bonus_weight):
        bonuses = bonus_path(table, best_ptr, terms.bonus_weight)
        for option in sweep(contenders(table, size, bonuses), best_ptr, slot_weights, bonuses):
            options.append(option)
    best = _best(options, terms, exchange_rate, least_purchases)
    if best.kl > terms.kl_budget:
        # A tie at either end of the range gives a slate of its own, which may keep the budget.
        slate, scores = np.empty(size, np.int64), np.empty(size)
        for weight in (terms.min_weight, terms.max_weight):
            end, end_tied = _option_at(pool, best_ptr, slot_weights, weight, 0.0, slate, scores)
            if end.kl < best.kl * (1 - 1e-9):
                best, tied = end, end_tied
    return best, tied

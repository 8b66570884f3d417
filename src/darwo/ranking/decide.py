"""The one function that decides impressions. Serving, scoring and calibration all run it."""

import math

import numpy as np
from numpy.typing import NDArray

from darwo.ranking.aggregates import fill_aggregates
from darwo.ranking.batch import CATEGORY, Batch, impression_at, rows_at
from darwo.ranking.checks import in_range
from darwo.ranking.choice import (
    allowance_of,
    inside,
    merit,
    option_at,
    search_bonuses,
    search_weights,
    shortlist_of,
)
from darwo.ranking.decision import FIXED, REGRESSOR, SEARCH
from darwo.ranking.jit import FLOATS, TABLE, typed_kernel
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import Floats
from darwo.ranking.proposal import check, probe
from darwo.ranking.regressor import (
    CATEGORY_LEVEL,
    INPUT_COUNT,
    MARKETPLACE_LEVEL,
    PROBES,
    TRANSFORMED_KL,
    TREE_ARRAYS,
    Trees,
    complete_inputs,
    solve_ols,
    transformed_kl,
    walk_trees,
)
from darwo.ranking.slate import ROW
from darwo.ranking.terms import TERMS_ARRAY, TermsArray

WEIGHT, BONUS, KL, WITHIN_BUDGET, SOURCE, TIED, PROPOSAL, EARNINGS = range(8)
TODAY, SLATE = EARNINGS + MEASURE_COUNT, EARNINGS + 2 * MEASURE_COUNT
INVALID = -1
"""The source of an impression with a value out of range."""


@typed_kernel(
    TABLE, *[FLOATS] * 4, TERMS_ARRAY, TABLE.copy(readonly=False), *[FLOATS] * 2, *TREE_ARRAYS
)
def decide(
    asked: Floats,
    prices: Floats,
    ptrs: Floats,
    ad_rates: Floats,
    fee_rates: Floats,
    segments: TermsArray,
    seen_inputs: Floats,
    bonus_weights: Floats,
    coefficients: Floats,
    feature: NDArray[np.uint32],
    threshold: NDArray[np.float32],
    leaf: Floats,
) -> Floats:
    """A row of answers for each impression, ending with its slate's rows, padded with -1.

    The first six arguments are a Batch. If `seen_inputs` has a row for each impression, it gets
    the regressor's inputs: training learns from those.
    """
    batch, most_slots = Batch(asked, prices, ptrs, ad_rates, fee_rates, segments), 0
    for terms in segments:
        most_slots = max(most_slots, terms.slots)
    answers, scratch = np.empty((len(asked), SLATE + most_slots)), np.zeros(INPUT_COUNT)
    for i in range(len(asked)):
        own, answer = rows_at(batch, i), answers[i]
        price, ptr, ad_rate = prices[own], ptrs[own], ad_rates[own]
        for column in range(len(answer)):
            answer[column] = 0.0 if column < SLATE else -1.0
        answer[PROPOSAL], answer[WITHIN_BUDGET] = math.nan, True
        table, valuation = impression_at(batch, i)
        terms, valid = valuation.segment[0], in_range(price, ptr, ad_rate, fee_rates[own])
        if len(table) == 0 or not valid:
            answer[WEIGHT], answer[SOURCE] = terms.current_weight, FIXED if valid else INVALID
            continue

        shortlist = shortlist_of(table, valuation)
        today, tied = option_at(shortlist.pool, shortlist, terms.current_weight, 0.0)
        allowance = allowance_of(table, shortlist, today)
        weight, bonus, best_probe, tie = terms.fixed_weight, 0.0, 0.0, False
        source = SEARCH if math.isnan(weight) else FIXED

        if source == SEARCH and len(leaf) + len(coefficients) > 0:
            inputs = seen_inputs[i] if len(seen_inputs) else scratch
            fill_aggregates(price, ptr, ad_rate, terms.exchange_rate, inputs)
            complete_inputs(inputs)
            inputs[MARKETPLACE_LEVEL] = terms.marketplace_level
            inputs[CATEGORY_LEVEL] = asked[i, CATEGORY]
            inputs[TRANSFORMED_KL] = transformed_kl(terms.kl_budget)
            if not math.isnan(terms.tolerance):
                best_probe, tie = probe(shortlist, allowance.kl_budget, inputs[PROBES:])
            if len(leaf) > 0:
                answer[PROPOSAL] = walk_trees(Trees(feature, threshold, leaf), inputs)
            else:
                answer[PROPOSAL] = solve_ols(coefficients, inputs)
            weight, tied = inside(answer[PROPOSAL], terms), tied or tie
            passes, tie = check(shortlist, allowance.kl_budget, today, weight, best_probe)
            source, tied = REGRESSOR if passes else SEARCH, tied or tie

        if source == SEARCH:
            if len(bonus_weights):
                best, tie = search_bonuses(table, shortlist, allowance, bonus_weights)
            else:
                best, tie = search_weights(shortlist, allowance)
            # Where scores tie at today's weight, no range of weights gives today's slate.
            if terms.allows_today and merit(today, terms, allowance) > merit(
                best, terms, allowance
            ):
                best = today
            weight, bonus, tied = best.weight, best.bonus, tied or tie

        ranked = table if bonus > 0 or source == FIXED else shortlist.pool
        option, tie = option_at(ranked, shortlist, weight, bonus)
        answer[WEIGHT], answer[BONUS], answer[KL] = weight, bonus, option.kl
        answer[WITHIN_BUDGET] = option.kl <= allowance.kl_budget
        answer[SOURCE], answer[TIED] = source, tied or tie
        for measure in range(MEASURE_COUNT):
            answer[EARNINGS + measure] = option.earned[measure]
            answer[TODAY + measure] = today.earned[measure]
        for slot in range(len(shortlist.slate)):
            answer[SLATE + slot] = own.start + ranked[shortlist.slate[slot], ROW]
    return answers

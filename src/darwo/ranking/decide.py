"""The one function that decides impressions. Serving, scoring and calibration all run it."""

import math

import numpy as np
from numpy.typing import NDArray

from darwo.ranking.aggregates import fill_aggregates
from darwo.ranking.checks import in_range
from darwo.ranking.choice import Terms, option_at, search_bonuses, search_weights, shortlist_of
from darwo.ranking.decision import FIXED, REGRESSOR, SEARCH
from darwo.ranking.jit import FLOATS, TABLE, typed_kernel
from darwo.ranking.model import Floats
from darwo.ranking.proposal import check, inside, probe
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
    walk_trees,
)
from darwo.ranking.slate import ROW, candidate_table

# A call pays for each argument, so the numbers for each impression travel as columns of a table.
START, END, EXCHANGE_RATE, MARKETPLACE, CATEGORY = range(5)
WEIGHT, BONUS, KL, SOURCE, TIED, PROPOSAL, AD_REVENUE, PURCHASES, ORGANIC_REVENUE, SLATE = range(10)
INVALID = -1
"""The source of an impression with a value out of range."""


@typed_kernel(TABLE, *[FLOATS] * 4, TABLE.copy(readonly=False), *[FLOATS] * 3, *TREE_ARRAYS)
def decide(
    impressions: Floats,
    prices: Floats,
    ptrs: Floats,
    ad_rates: Floats,
    fee_rates: Floats,
    seen_inputs: Floats,
    rule: Floats,
    slot_weights: Floats,
    coefficients: Floats,
    feature: NDArray[np.uint32],
    threshold: NDArray[np.float32],
    leaf: Floats,
) -> Floats:
    """A row of answers for each impression, ending with its slate's rows, padded with -1.

    `rule` holds the Terms, the transformed budget, then the bonus weights. If `seen_inputs` has a
    row for each impression, it gets the regressor's inputs: training learns from those.
    """
    r = rule
    terms = Terms(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9])
    transformed_budget, bonus_weights = rule[len(terms)], rule[len(terms) + 1 :]
    answers, scratch = (
        np.empty((len(impressions), SLATE + len(slot_weights))),
        np.zeros(INPUT_COUNT),
    )
    for i in range(len(impressions)):
        asked, answer = impressions[i], answers[i]
        start, end, rate = int(asked[START]), int(asked[END]), asked[EXCHANGE_RATE]
        price, ptr, ad_rate = prices[start:end], ptrs[start:end], ad_rates[start:end]
        for column in range(len(answer)):
            answer[column] = 0.0 if column < SLATE else -1.0
        answer[PROPOSAL] = math.nan
        valid = in_range(price, ptr, ad_rate, fee_rates[start:end])
        if start == end or not valid:
            answer[WEIGHT], answer[SOURCE] = terms.current_weight, FIXED if valid else INVALID
            continue

        table = candidate_table(price, ptr, ad_rate, fee_rates[start:end], terms.fee_rate)
        shortlist = shortlist_of(table, terms, slot_weights, rate)
        weight, bonus, tied, best_probe = terms.fixed_weight, 0.0, False, 0.0
        source = SEARCH if math.isnan(weight) else FIXED

        if len(leaf) + len(coefficients) > 0:
            inputs = seen_inputs[i] if len(seen_inputs) else scratch
            fill_aggregates(price, ptr, ad_rate, rate, inputs)
            complete_inputs(inputs)
            inputs[MARKETPLACE_LEVEL], inputs[CATEGORY_LEVEL] = asked[MARKETPLACE], asked[CATEGORY]
            inputs[TRANSFORMED_KL] = transformed_budget
            if not math.isnan(terms.tolerance):
                best_probe, tied = probe(shortlist, terms, inputs[PROBES:])
            if len(leaf) > 0:
                answer[PROPOSAL] = walk_trees(Trees(feature, threshold, leaf), inputs)
            else:
                answer[PROPOSAL] = solve_ols(coefficients, inputs)
            weight = inside(answer[PROPOSAL], terms)
            passes, tie = check(shortlist, terms, weight, best_probe)
            source, tied = REGRESSOR if passes else SEARCH, tied or tie

        if source == SEARCH:
            if len(bonus_weights):
                best, tie = search_bonuses(table, shortlist, terms, bonus_weights)
            else:
                best, tie = search_weights(shortlist, terms)
            weight, bonus, tied = best.weight, best.bonus, tied or tie

        ranked = table if bonus > 0 or source == FIXED else shortlist.pool
        option, tie = option_at(ranked, shortlist, weight, bonus)
        answer[WEIGHT], answer[BONUS], answer[KL] = weight, bonus, option.kl
        answer[SOURCE], answer[TIED] = source, tied or tie
        answer[AD_REVENUE] = option.earned.ad_revenue * rate
        answer[PURCHASES] = option.earned.purchases
        answer[ORGANIC_REVENUE] = option.earned.organic_revenue * rate
        for slot in range(len(shortlist.slate)):
            answer[SLATE + slot] = start + ranked[shortlist.slate[slot], ROW]
    return answers

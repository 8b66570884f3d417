"""The one function that decides impressions. Serving, scoring and calibration all run it."""

import math

import numpy as np
from numpy.typing import NDArray

from darwo.ranking.aggregates import fill_aggregates
from darwo.ranking.checks import in_range
from darwo.ranking.choice import FIXED, Terms, choose
from darwo.ranking.jit import FLOATS, TABLE, typed_kernel
from darwo.ranking.model import Floats
from darwo.ranking.regressor import (
    CATEGORY_LEVEL,
    INPUT_COUNT,
    MARKETPLACE_LEVEL,
    TRANSFORMED_KL,
    TREE_ARRAYS,
    Trees,
    complete_inputs,
    solve_ols,
    walk_trees,
)
from darwo.ranking.slate import candidate_table

# A call pays for each argument, so the numbers for each impression travel as columns of a table.
START, END, EXCHANGE_RATE, MARKETPLACE, CATEGORY, KNOWN_PROPOSAL = range(6)
WEIGHT, BONUS, KL, SOURCE, TIED, PROPOSAL, AD_REVENUE, PURCHASES, ORGANIC_REVENUE, SLATE = range(10)
INVALID = -1
"""The source of an impression with a value out of range."""


@typed_kernel(TABLE, *[FLOATS] * 7, *TREE_ARRAYS)
def decide(
    impressions: Floats,
    prices: Floats,
    ptrs: Floats,
    ad_rates: Floats,
    fee_rates: Floats,
    numbers: Floats,
    slot_weights: Floats,
    coefficients: Floats,
    feature: NDArray[np.uint32],
    threshold: NDArray[np.float32],
    leaf: Floats,
) -> Floats:
    """A row of answers for each impression, ending with its slate's rows, padded with -1.

    `numbers` holds the Terms, then the transformed budget.
    """
    n = numbers
    terms = Terms(n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], n[10])
    answers = np.empty((len(impressions), SLATE + len(slot_weights)))
    inputs, slots = np.empty(INPUT_COUNT), np.empty(len(slot_weights), np.int64)
    for i in range(len(impressions)):
        asked, answer = impressions[i], answers[i]
        start, end = int(asked[START]), int(asked[END])
        price, ptr, ad_rate = prices[start:end], ptrs[start:end], ad_rates[start:end]
        for column in range(len(answer)):
            answer[column] = 0.0 if column < SLATE else -1.0
        valid = in_range(price, ptr, ad_rate, fee_rates[start:end])
        if start == end or not valid:
            answer[WEIGHT], answer[SOURCE] = terms.current_weight, FIXED if valid else INVALID
            continue

        proposal = asked[KNOWN_PROPOSAL]
        if math.isnan(proposal) and len(leaf) + len(coefficients) > 0:
            fill_aggregates(price, ptr, ad_rate, asked[EXCHANGE_RATE], inputs)
            inputs[MARKETPLACE_LEVEL], inputs[CATEGORY_LEVEL] = asked[MARKETPLACE], asked[CATEGORY]
            inputs[TRANSFORMED_KL] = numbers[-1]
            complete_inputs(inputs)
            if len(leaf) > 0:
                proposal = walk_trees(Trees(feature, threshold, leaf), inputs)
            else:
                proposal = solve_ols(coefficients, inputs)

        table = candidate_table(price, ptr, ad_rate, fee_rates[start:end], terms.fee_rate)
        slate = slots[: min(len(slots), end - start)]
        option, source, tied = choose(
            table, terms, slot_weights, asked[EXCHANGE_RATE], proposal, slate
        )
        answer[WEIGHT], answer[BONUS], answer[KL] = option.weight, option.bonus, option.kl
        answer[SOURCE], answer[TIED], answer[PROPOSAL] = source, tied, proposal
        answer[AD_REVENUE] = option.earned.ad_revenue * asked[EXCHANGE_RATE]
        answer[PURCHASES] = option.earned.purchases
        answer[ORGANIC_REVENUE] = option.earned.organic_revenue * asked[EXCHANGE_RATE]
        for slot in range(len(slate)):
            answer[SLATE + slot] = start + slate[slot]
    return answers

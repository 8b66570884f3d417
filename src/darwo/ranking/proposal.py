"""What the `learned` regressor is told of the candidates, and the check on any proposal."""

import math

from darwo.ranking.choice import Shortlist, inside, option_at
from darwo.ranking.jit import inner
from darwo.ranking.model import Floats
from darwo.ranking.slate import most_valuable, value
from darwo.ranking.sweep import Option
from darwo.ranking.terms import Terms

# Weights as shares of the range.
_PROBES = (0.0, 0.02, 0.05, 0.09, 0.14, 0.2, 0.28, 0.37, 0.48, 0.62, 0.79, 1.0)
_HEADROOM_WON = 0.05
"""Roughly the share that a search wins of the gap to the most valuable order of the pool."""
PROBE_INPUTS = len(_PROBES) + 1


@inner
def _weight_at(share: float, terms: Terms) -> float:
    return inside(terms.min_weight + share * (terms.max_weight - terms.min_weight), terms)


@inner
def probe(shortlist: Shortlist, kl_budget: float, inputs: Floats) -> tuple[float, bool]:
    """Fill in each probe's value as a share of the best one's, then the best one's weight.

    A probe over the budget is worth 0. Returns the best value, and whether rows tied.
    """
    terms = shortlist.valuation.segment[0]
    best, best_weight, tied = 0.0, terms.min_weight, False
    for i in range(len(_PROBES)):
        option, tie = option_at(shortlist.pool, shortlist, _weight_at(_PROBES[i], terms), 0.0)
        allowed, tied = option.kl <= kl_budget, tied or tie
        inputs[i] = value(option.earned, terms) if allowed else 0.0
        if inputs[i] > best:
            best, best_weight = inputs[i], option.weight
    for i in range(len(_PROBES) if best > 0 else 0):
        inputs[i] /= best
    inputs[len(_PROBES)] = best_weight
    return best, tied


@inner
def check(
    shortlist: Shortlist, kl_budget: float, today: Option, weight: float, best_probe: float
) -> tuple[bool, bool]:
    """Whether the proposed weight passes, and whether rows tied.

    It must keep the budget. Given a tolerance, it must also be worth as much as today's slate,
    and the value that a search can be expected to add must be within the tolerance.
    """
    terms = shortlist.valuation.segment[0]
    own, tied = option_at(shortlist.pool, shortlist, weight, 0.0)
    if own.kl > kl_budget or math.isnan(terms.tolerance):
        return own.kl <= kl_budget, tied
    worth = value(own.earned, terms)
    if today.kl <= kl_budget and value(today.earned, terms) > worth:
        return False, tied
    headroom = value(most_valuable(shortlist.pool, shortlist.valuation), terms) - worth
    expected_gain = max(0.0, best_probe - worth) + _HEADROOM_WON * headroom
    return expected_gain <= terms.tolerance, tied

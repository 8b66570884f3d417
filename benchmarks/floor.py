"""A peer: Lu, Zhang and Zhu's most total revenue with a purchase floor on each slate."""

import numpy as np

from darwo.ranking.model import Prices, Rule

NO_BUDGET = 1e9


def tuned_floor(problem, by="ad_revenue"):
    """The one floor that meets the goal over all the impressions and earns the most.

    Today's ranking if none does.
    """
    column = {"ad_revenue": 0, "total_revenue": 2}[by]
    today = problem.target.today.sum(axis=0)
    best, most = problem.today.rule, -np.inf
    low, high = 0.0, 1.0
    # Purchases rise with the floor and revenue falls, so the lowest that keeps them is the best.
    for floor in (0.0, *[None] * 9):
        floor = (low + high) / 2 if floor is None else floor
        rule = Rule(NO_BUDGET, Prices(0, 1), bonus_weights=(1.0,), purchase_floor=floor)
        totals = problem.earnings(rule).sum(axis=0)
        low, high = (low, floor) if totals[1] >= today[1] else (floor, high)
        if min(totals[1:3] - today[1:3]) >= 0 and totals[column] > most:
            best, most = rule, totals[column]
    return best

"""One bounded step towards the prices that meet the goal now, and repay part of what is owed."""

from dataclasses import dataclass
from dataclasses import replace as replace_field

import numpy as np
from msgspec.structs import replace

from darwo.ranking.measures import AD_REVENUE, MEASURE_COUNT, Earnings, Prices
from darwo.ranking.model import Floats, Mask, Rule
from darwo.training.calibration.dual import Solution, solve_dual
from darwo.training.calibration.prices import GoalOutOfReachError, calibrate, priced_at
from darwo.training.calibration.target import Target
from darwo.training.problem import FEWEST_TO_CALIBRATE, Problem
from darwo.training.steering.ledger import share_of

MOST_ASKED = 0.025
"""The largest share by which a step aims past a guard."""
_GAIN_KEPT = 0.35
"""Of the gain in the objective, while a debt is repaid."""
_SHARES_TRIED = (1.0, 0.6, 0.3, 0.12)
MOST_TIMES = 3.0
"""The factor by which a step may move a price."""
_SMALL_PRICE = 0.25
"""Added on both sides of that ratio, so that a price can leave 0. A price of 1 makes its measure
worth as much as all ad revenue."""
_CLOSE, _SMALL_GAIN = 0.0003, 0.005
"""Shares. Prices stay if they miss their aim by under the first, and the gain by the second."""


@dataclass(frozen=True)
class PriceStep:
    """Arrays have a row for each of the problem's groups."""

    rule: Rule
    moved: Mask
    is_bounded: Mask
    """Whether the step stopped short of the prices that were solved."""
    before: Floats
    after: Floats
    """The totals on the problem's impressions."""


def step_prices(problem: Problem, rule: Rule, instalment: Floats) -> PriceStep:
    """`instalment` is, for each group and measure, the share by which to aim past the goal."""
    problem.is_calibrated[:-1] = problem.target.sizes[:-1] >= FEWEST_TO_CALIBRATE
    target, on_table = _affordable_target(problem, rule, _asked(problem, instalment))
    try:
        solved = calibrate(problem, rule, target)
    except GoalOutOfReachError:  # A hard KL budget leaves no way to it, so come as near as can be.
        solved = priced_at(problem, rule, target.prices(on_table.multipliers))

    (old, kept_today), (new, keeps_today) = _by_group(problem, rule), _by_group(problem, solved)
    reach = np.where(kept_today | keeps_today, 1.0, _reach(problem, old, new))
    new = old + reach[:, None] * (new - old)
    before, after = (
        problem.by_group(problem.earnings(one))
        for one in (rule, _with_prices(problem, rule, new, keeps_today))
    )
    slack_before, slack_after = (target.slack(one).min(axis=1) for one in (before, after))
    gain = target.gain(before)
    earns_more = target.gain(after) > gain + _SMALL_GAIN * np.abs(gain)
    moved = np.where(
        slack_before < -_CLOSE,
        slack_after > slack_before,
        earns_more & (slack_after > -3 * _CLOSE),
    )
    moved &= problem.is_calibrated & (target.sizes > 0)
    if not problem.is_calibrated[-1]:  # Its prices are the others' mean.
        moved[-1] = moved.any()
    prices = np.where(moved[:, None], new, old)
    return PriceStep(
        _with_prices(problem, rule, prices, np.where(moved, keeps_today, kept_today)),
        moved,
        moved & (reach < 1),
        before,
        np.where(moved[:, None], after, before),
    )


def _asked(problem: Problem, instalment: Floats) -> Floats:
    """A surplus is spent within half of the gate's margin, so that no step misses its goal."""
    asked = np.zeros(instalment.shape)
    for measure, _ in problem.goal.guards:
        if measure != problem.goal.objective:
            spent = getattr(problem.settings, measure.margin_setting) / 200
            asked[:, measure.column] = instalment[:, measure.column].clip(-spent, MOST_ASKED)
    return asked


def _affordable_target(problem: Problem, rule: Rule, asked: Floats) -> tuple[Target, Solution]:
    """The goal, raised by as much of what is asked as each group can give and still gain.

    Each guard is raised in turn, so that a debt that is too dear holds back no earlier one.
    """
    choices = problem.choices(rule)

    def solved(raised: Floats) -> tuple[Target, Solution]:
        target = replace_field(problem.target, today=problem.target.today * (1 + raised))
        return target, solve_dual(target, choices.totals)

    def is_dear(target: Target, found: Solution) -> Mask:
        is_poor = ~found.meets_goal | (target.gain(found.totals) < least_gain)
        return np.asarray(is_poor & problem.is_calibrated & (asked > 0).any(axis=1))

    granted = np.minimum(asked, 0)
    least_gain = _GAIN_KEPT * problem.target.gain(solved(granted)[1].totals)
    if not is_dear(*(in_full := solved(asked))).any():
        return in_full
    for measure, _ in problem.goal.guards:
        column, is_open = measure.column, asked[:, measure.column] > 0
        for share in _SHARES_TRIED:
            if is_open.any():
                granted[is_open, column] = share * asked[is_open, column]
                is_open &= is_dear(*solved(granted))
        granted[is_open, column] = 0
    return solved(granted)


def _reach(problem: Problem, old: Floats, new: Floats) -> Floats:
    """The share of the way from the old prices to the new that keeps every price in its bounds."""
    today = problem.target.today
    today = np.where(problem.is_calibrated[:, None], today, today.sum(axis=0))
    worth = share_of(today, today[:, [AD_REVENUE.column]])
    start, end = old * worth + _SMALL_PRICE, new * worth + _SMALL_PRICE
    allowed = np.abs(end.clip(start / MOST_TIMES, start * MOST_TIMES) - start)
    reach = 1 - share_of(np.abs(end - start) - allowed, np.abs(end - start))
    return np.asarray(np.delete(reach, AD_REVENUE.column, axis=1).min(axis=1))


def _by_group(problem: Problem, rule: Rule) -> tuple[Floats, Mask]:
    """Each group's price of each measure, and whether it keeps today's ranking."""
    own = [rule.at(key) for key in [*problem.segments, None]]
    prices = np.array([one.prices.vector for one in own]).reshape(-1, MEASURE_COUNT)
    return prices, np.array([one.keeps_today for one in own])


def _with_prices(problem: Problem, rule: Rule, prices: Floats, keeps_today: Mask) -> Rule:
    *own, shared = (
        {"prices": Prices(*Earnings(*row)[1:]), "keeps_today": keeps}
        for row, keeps in zip(prices.tolist(), keeps_today.tolist(), strict=True)
    )
    segments = tuple(
        replace(problem.segment_rule(rule, key), **fields)
        for key, fields in zip(problem.segments, own, strict=True)
    )
    return replace(rule, segments=segments, **shared)

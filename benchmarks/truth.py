"""Judging a model in a world whose true purchase probability is known."""

import numpy as np
import pyarrow as pa

from benchmarks.worlds import (
    CANDIDATES,
    FEE_RATE,
    MARKETPLACES,
    SLOTS,
    WRONG_PTR,
    relative,
    selling,
)
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.slate_options import slates_at
from darwo.training.calibration.choices import Choices
from darwo.training.calibration.dual import solve_dual
from darwo.training.calibration.target import Target

ALL_WRONG_PTR = WRONG_PTR | {
    # Only the keenest bidders are weak.
    "cliff": selling(lambda t: np.where(t.ad_rate > 0.1, 0.8, 1.0)),
    # Both very low and very high ad rates go with weak items.
    "hump": selling(lambda t: np.exp(-0.25 * np.log(t.ad_rate / 0.06) ** 2)),
    # A bargain with a high ad rate is too good to be true.
    "suspect-bargains": selling(
        lambda t: np.where((relative(t.price) < 0.85) & (t.ad_rate > 0.07), 0.78, 1.0)
    ),
    # ptr was trained on the largest marketplace, and errs either way in the others.
    "by-marketplace": selling(
        lambda t: (t.ad_rate / 0.06) ** np.array([0, -0.35, 0.15, -0.2])[t.marketplace, None]
    ),
    "free-shipping": selling(lambda t: np.where(t.price > 30, 1.3, 1.0)),
    "saturating": selling(lambda t: 1.5 / (1 + t.ptr / 0.02)),
}


def impressions_of(traffic, placement=""):
    count = len(traffic.ptr)
    blank = pa.repeat("", count)
    return Impressions(
        np.arange(count + 1) * CANDIDATES,
        pa.array(np.arange(count)).cast(pa.string()),
        pa.repeat(placement, count),
        pa.array(MARKETPLACES).take(traffic.marketplace),
        blank,
        blank,
        pa.array(np.tile(np.arange(CANDIDATES), count)),
        *(column.ravel() for column in (traffic.price, traffic.ptr, traffic.ad_rate)),
        in_item_order=True,
    )


def slates_of(model, traffic, placement=""):
    return Decider(model).decide_many(impressions_of(traffic, placement)).slate % CANDIDATES


def true_earnings(traffic, impression, slates):
    price, ad_rate, truth = (
        column[impression[:, None], slates]
        for column in (traffic.price, traffic.ad_rate, traffic.truth)
    )
    sold = truth * traffic.views[: slates.shape[1]]
    worth = (price * ad_rate, 1, price * (ad_rate + FEE_RATE), price)
    return np.column_stack([(sold * each).sum(axis=1) for each in worth])


def true_limit(problem, traffic, budget):
    """The most ad revenue, in percent, from weights within the budget if the truth were known."""
    options, today = problem.slate_options, problem.baseline.at_todays_weight
    allowed = options.kl <= np.maximum(budget.kl_budget, today.kl)[options.impression]
    impression, batch = options.impression[allowed], problem.baseline.batch
    asked = batch.asked[impression]
    asked.flags.writeable = False
    slates = slates_at(batch._replace(asked=asked), options.weight[allowed], SLOTS) % CANDIDATES
    choices = Choices.of(impression, problem.group, true_earnings(traffic, impression, slates))
    totals = problem.by_group(true_earnings(traffic, np.arange(len(today.kl)), traffic.slates()))
    bound = solve_dual(Target(problem.goal, totals, problem.target.sizes), choices.totals).bound
    return 100 * (bound @ totals[:, 0]) / totals[:, 0].sum()


def strip_log(traffic, seed, placement, slots, weight):
    """A placement's log, when it shows this many ads ranked at this weight."""
    log = traffic.log(seed, traffic.slates(weight), days=14)
    hidden = (log["position"] > slots).fillna(False)
    return log.assign(
        impression_id=log["impression_id"].cat.rename_categories(lambda name: placement + name),
        placement=placement,
        position=log["position"].mask(hidden),
        purchased=log["purchased"].mask(hidden, 0),
    )

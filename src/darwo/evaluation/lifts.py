"""Judging a model against the current weight, on impressions that it never saw."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from darwo.ranking.decider import Decider
from darwo.ranking.decision import SEARCH
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Model, Rule

_RESAMPLES = 1000


class Lift(Struct, frozen=True):
    """A change in percent, with its 95% interval."""

    value: float
    low: float
    high: float


class Change(Struct, frozen=True):
    ad_revenue: Lift
    purchases: Lift
    total_revenue: Lift


class Evaluation(Struct, frozen=True):
    impressions: int
    """Those that the quality filter left with candidates."""
    ad_revenue: Lift
    purchases: Lift
    total_revenue: Lift
    breach_rate: float
    """The share of impressions over the KL budget."""
    fallback_rate: float
    """The share on which a regressor's proposal failed its check; 0 without a regressor."""


def outcomes(model: Model, impressions: Impressions) -> Decisions:
    return Decider(model).decide_many(impressions)


def baseline(model: Model, impressions: Impressions) -> Decisions:
    """What the current weight gives, under the model's filter."""
    rule = Rule(model.rule.kl_budget, fixed_weight=model.placement.current_weight)
    return outcomes(replace(model, rule=rule), impressions)


def evaluate(model: Model, holdout: Impressions) -> Evaluation:
    decisions = outcomes(model, holdout)
    count = int(np.count_nonzero(decisions.impressions.sizes))
    searched = np.count_nonzero(decisions.source == SEARCH) if model.rule.regressor else 0
    return Evaluation(
        count,
        *earnings_lifts(decisions.earnings, baseline(model, holdout).earnings),
        breach_rate=float(np.count_nonzero(~decisions.within_budget) / max(count, 1)),
        fallback_rate=float(searched / max(count, 1)),
    )


def earnings_lifts(treated: Floats, control: Floats) -> tuple[Lift, Lift, Lift]:
    """The lifts of ad revenue, purchases and total revenue, from each impression's earnings."""
    with_total = np.array([[1.0, 0, 1], [0, 1, 0], [0, 0, 1]])
    ad_revenue, purchases, total_revenue = lifts(treated @ with_total, control @ with_total)
    return ad_revenue, purchases, total_revenue


def lift(treated: Floats, control: Floats) -> Lift:
    return lifts(treated[:, None], control[:, None])[0]


def lifts(treated: Floats, control: Floats) -> list[Lift]:
    """The change in each column's sum, by a paired bootstrap over the rows. From nothing, 0."""
    rng, count = np.random.default_rng(0), len(control)
    pairs = np.hstack([treated - control, control])
    draws = (np.bincount(rng.integers(count, size=count), None, count) for _ in range(_RESAMPLES))
    change, base = np.hsplit(np.array([pairs.sum(axis=0), *(drawn @ pairs for drawn in draws)]), 2)
    percent = 100 * np.divide(change, base, out=np.zeros_like(change), where=base > 0)
    rows = np.vstack([percent[0], np.percentile(percent[1:], [2.5, 97.5], axis=0)])
    return [Lift(*column) for column in rows.T.tolist()]

"""Whether a model has earned promotion: against its goal, and against the champion."""

import math

import numpy as np
from msgspec.structs import replace

from darwo.evaluation.lifts import Evaluation, Lift, evaluate, lift
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Goal, Model
from darwo.settings.schema import Settings

MIN_IMPRESSIONS = 200
"""With fewer, a bootstrap misses the rare costly impression, and its interval is too narrow."""
CLEARLY_LESS = 0.5
"""The percentage of the champion's ad revenue that a retrained model may be shown to lack."""


def gate_failures(evaluation: Evaluation, goal: Goal, settings: Settings) -> list[str]:
    """Why held-out results do not show that the goal is kept. Empty when they do."""
    if evaluation.impressions < MIN_IMPRESSIONS:
        return [
            f"{evaluation.impressions} held-out impressions are too few to show that the goal "
            f"is kept: that takes at least {MIN_IMPRESSIONS}. Train on a larger log."
        ]
    return [
        f"The 95% lower bound of {name} is {found.low:+.2f}%, and the gate is {floor:+.2f}%. "
        + (
            f"The estimate of {found.value:+.2f}% is good enough, but the log is too small to "
            f"show it. Train on a larger log: {_larger(found, floor)}."
            if found.value >= floor
            else f"The estimate is {found.value:+.2f}%. Train another policy, or relax the goal."
        )
        for name, found, floor in _floors(evaluation, goal, settings)
        if not found.low >= floor
    ]


def why_no_rival(
    champion: Model, model: Model, holdout: Impressions, settings: Settings
) -> str | None:
    """Why the champion's ad revenue says nothing about the model's. None if it does."""
    if champion.quality_thresholds != model.quality_thresholds:
        return "it has another quality filter, which only an A/B test can judge"
    weights = {"min_weight": model.placement.min_weight, "max_weight": model.placement.max_weight}
    if replace(champion.placement, **weights) != model.placement:
        return "it has other slots, fees, currencies or another current weight"
    if (
        champion.goal.max_purchase_loss > model.goal.max_purchase_loss
        or champion.goal.max_revenue_loss > model.goal.max_revenue_loss
    ):
        return "its goal gives up more"
    floors = _floors(evaluate(champion, holdout), model.goal, settings)
    if not all(found.value >= floor for _, found, floor in floors):
        return "it misses the goal on these held-out impressions"
    return None


def against_champion(champion: Model, model: Model, holdout: Impressions) -> tuple[Lift, bool]:
    """The model's lift in ad revenue over the champion, and whether it earns clearly less.

    A champion that has drifted earns more by giving up purchases, though still within the gate's
    margin. So the shortfall must stand when those are counted at the model's prices, too.
    """
    ours, theirs = (Decider(one).decide_many(holdout).earnings for one in (model, champion))
    prices = model.rule.prices
    worth = (ours - theirs) @ np.array([1.0, prices.purchase, prices.organic])
    plain, priced = lift(ours[:, 0], theirs[:, 0]), lift(theirs[:, 0] + worth, theirs[:, 0])
    return plain, max(plain.high, priced.high) < -CLEARLY_LESS


def _larger(found: Lift, floor: float) -> str:
    """An interval narrows with the square root of the size."""
    reach, room = found.value - found.low, found.value - floor
    if not reach < 10 * room:
        return "over 100 times the size, if the estimate holds"
    return f"at least {math.ceil((reach / room) ** 2)} times the size, if the estimate holds"


def _floors(
    evaluation: Evaluation, goal: Goal, settings: Settings
) -> list[tuple[str, Lift, float]]:
    return [
        ("purchases", evaluation.purchases, -goal.max_purchase_loss - settings.purchase_margin),
        (
            "total revenue",
            evaluation.total_revenue,
            -goal.max_revenue_loss - settings.revenue_margin,
        ),
    ]

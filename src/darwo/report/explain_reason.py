"""Why an impression got its slate, in words."""

import math

from darwo.ranking.measures import MEASURES
from darwo.ranking.model import Model, Prices
from darwo.report.explain import Explained
from darwo.report.wording import listed


def reason(found: Explained, model: Model) -> str:
    if found.filtered_out == found.candidates:
        return "The quality filter left no candidate, so the slate is empty."
    if found.keeps_today:
        return "Training found nothing to gain here, so the model keeps today's weight."
    if found.source == "fixed":
        whose = " of this placement and marketplace" if model.rule.segments else ""
        said = f"The fixed policy gives every impression{whose} this weight, whatever its KL."
        return " ".join([said, *_against_today(found)])
    sentences = [] if found.proposal is None else [_proposal(found, found.proposal, model)]
    if found.source == "search":
        sentences.append(_search(found, model))
    return " ".join([*sentences, *_against_today(found)])


def _proposal(found: Explained, proposal: float, model: Model) -> str:
    weight = min(max(proposal, model.placement.min_weight), model.placement.max_weight)
    proposed = f"The regressor proposed {proposal:.4g}"
    if math.isinf(proposal):
        proposed = f"The regressor expects KL not to rise with the weight, and proposed {weight:g}"
    elif weight != proposal:
        proposed += f", which was clipped to {weight:g}"
    if found.source == "regressor":
        worth = "" if model.rule.tolerance is None else ", and a search would add little"
        return f"{proposed}. Its slate keeps the budget{worth}, so it was kept."
    # Ranges too narrow to list leave gaps, so the nearest one serves.
    swept = (one for one in found.slates if not one.bonus and not math.isnan(one.min_weight))
    slate = min(swept, key=lambda one: max(one.min_weight - weight, weight - one.max_weight))
    if not slate.within_budget:
        return f"{proposed}, but that slate's KL of {slate.kl:.4g} is over the budget."
    return f"{proposed}, but the check found that another slate might be worth more."


def _search(found: Explained, model: Model) -> str:
    if not found.chosen.within_budget:
        return "No weight keeps the budget, so the search took the slate with the least KL."
    guards = "the budget and the purchase floor" if model.rule.purchase_floor else "the budget"
    merit = "most ad revenue" if found.prices == Prices() else "highest value"
    bonuses = ", with or without a bonus" if model.rule.bonus_weights else ""
    return f"Of the slates that keep {guards}{bonuses}, the search took the one with the {merit}."


def _against_today(found: Explained) -> list[str]:
    chosen, today = found.chosen, found.logged or next(one for one in found.slates if one.current)
    if today is chosen:
        return [
            "The log shows the same slate."
            if today.logged
            else "Today's weight gives the same slate."
        ]
    changes = [
        f"{measure.noun} {getattr(chosen, measure.name) / before - 1:+z.1%}"
        for measure in MEASURES
        if (before := getattr(today, measure.name))
    ]
    against = "the logged slate" if today.logged else "today's weight"
    return [f"Against {against}: {listed(changes)}."] if changes else []

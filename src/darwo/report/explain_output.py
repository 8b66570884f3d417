"""An explanation in words, and as a plot."""

import math

from matplotlib.figure import Figure

from darwo.ranking.model import Model, Prices
from darwo.report.drawing import BLUE, GREEN, GREY, INK, ORANGE
from darwo.report.explain import Explanation


def reason(found: Explanation, model: Model) -> str:
    if found.filtered_out == found.candidates:
        return "The quality filter left no candidate, so the slate is empty."
    if found.source == "fixed":
        return "The fixed policy gives every impression this weight, whatever its KL."
    sentences = [] if found.proposal is None else [_proposal(found, found.proposal, model)]
    if found.source == "search":
        sentences.append(_search(found, model))
    return " ".join([*sentences, *_against_today(found)])


def _proposal(found: Explanation, proposal: float, model: Model) -> str:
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
    slate = min(found.slates, key=lambda one: max(one.min_weight - weight, weight - one.max_weight))
    if not slate.within_budget:
        return f"{proposed}, but that slate's KL of {slate.kl:.4g} is over the budget."
    return f"{proposed}, but the check found that another slate might be worth more."


def _search(found: Explanation, model: Model) -> str:
    if not found.chosen.within_budget:
        return "No weight keeps the budget, so the search took the slate with the least KL."
    guards = "the budget and the purchase floor" if model.rule.purchase_floor else "the budget"
    merit = "most ad revenue" if found.prices == Prices() else "highest value"
    bonuses = ", with or without a bonus" if model.rule.bonus_weights else ""
    return f"Of the slates that keep {guards}{bonuses}, the search took the one with the {merit}."


def _against_today(found: Explanation) -> list[str]:
    chosen, today = found.chosen, next((slate for slate in found.slates if slate.current), None)
    if today is chosen:
        return ["The current weight gives the same slate."]
    if today is None or not today.ad_revenue:
        return []
    return [
        f"Against the current weight, ad revenue changes by "
        f"{chosen.ad_revenue / today.ad_revenue - 1:+z.1%} and purchases by "
        f"{chosen.purchases / today.purchases - 1:+z.1%}."
    ]


def plot(figure: Figure, found: Explanation) -> None:
    swept = [slate for slate in found.slates if slate.min_weight < slate.max_weight]
    panels = [("ad_revenue", "Ad revenue", BLUE), ("purchases", "Purchases", ORANGE)]
    if found.prices != Prices():
        panels.append(("value", "Value", GREEN))
    panels.append(("kl", "KL", GREY))
    rows = figure.subplots(len(panels), sharex=True)
    for axes, (name, label, colour) in zip(rows, panels, strict=True):
        weights = [end for slate in swept for end in (slate.min_weight, slate.max_weight)]
        axes.plot(
            weights, [getattr(slate, name) for slate in swept for _ in range(2)], color=colour
        )
        over = [
            axes.axvspan(slate.min_weight, slate.max_weight, color=GREY, alpha=0.12, lw=0)
            for slate in swept
            if not slate.within_budget
        ]
        (chosen,) = axes.plot(found.weight, getattr(found.chosen, name), "o", color=INK)
        axes.set_ylabel(label)
    budget = rows[-1].axhline(found.kl_budget, color=INK, ls="--", lw=1)
    rows[-1].set_xlabel("Weight")
    with_bonus = f", with a bonus of {found.bonus:.3g}" if found.bonus else ""
    keys = {f"Chosen{with_bonus}": chosen, "KL budget": budget}
    if over:
        keys["Over budget"] = over[0]
    figure.legend(keys.values(), keys.keys(), loc="outside lower center", ncols=3)
    figure.suptitle(f"Impression {found.impression_id[:50]!r} under the {found.policy} policy")
    figure.align_ylabels()

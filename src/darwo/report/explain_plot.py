"""An impression's slates along the weight, as a plot."""

from matplotlib.figure import Figure

from darwo.ranking.measures import AD_REVENUE, GMV, PURCHASES
from darwo.ranking.model import Prices
from darwo.report.drawing import GREEN, GREY, INK, LINES
from darwo.report.explain import Explained


def plot(figure: Figure, found: Explained) -> None:
    swept = [slate for slate in found.slates if slate.min_weight < slate.max_weight]
    panels = [
        (one.name, one.label, LINES[one.name]["color"]) for one in (AD_REVENUE, PURCHASES, GMV)
    ]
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
        if found.logged:
            logged = axes.axhline(getattr(found.logged, name), color=GREY, ls=":", lw=1.2)
        axes.set_ylabel(label)
    budget = rows[-1].axhline(found.kl_budget, color=INK, ls="--", lw=1)
    rows[-1].set_xlabel("Weight")
    with_bonus = f", with a bonus of {found.bonus:.3g}" if found.bonus else ""
    keys = {f"Chosen{with_bonus}": chosen, "KL budget": budget}
    if found.logged:
        keys["Logged slate"] = logged
    if over:
        keys["Over budget"] = over[0]
    figure.legend(keys.values(), keys.keys(), loc="outside lower center", ncols=4)
    figure.suptitle(f"Impression {found.impression_id[:50]!r} under the {found.policy} policy")
    figure.align_ylabels()

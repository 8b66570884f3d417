"""The charts of `darwo compare`. None holds text from the log."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from darwo.ranking.measures import AD_REVENUE, GMV, MEASURES, PURCHASES
from darwo.report.calibration import Reliability
from darwo.report.curves import Curve
from darwo.report.drawing import BLUE, GREEN, GREY, INK, LINES, ORANGE, PURPLE, as_change
from darwo.report.report import Report
from darwo.report.wording import signed

_MARKS = {
    "fixed": ("s", GREY, 8),
    "greedy": ("^", ORANGE, 8),
    "ols": ("v", ORANGE, 8),
    "gbt": ("p", ORANGE, 8),
    "priced": ("D", BLUE, 9.5),
    "learned": ("o", GREEN, 8),
    "bonus": ("h", PURPLE, 10),
}
_ROUND = [1, 2, 5, 10]


def frontier(figure: Figure, report: Report) -> None:
    axes, curves, objective = figure.subplots(), report.curves, report.goal.objective
    left, *_, right = curves.weight_limit[PURCHASES.name]
    goal = -report.goal.max_purchase_loss
    axes.axvspan(goal, right, color=GREEN, alpha=0.07, lw=0, label="Purchases meet the goal")
    for curve, style, colour, width, label in (
        (curves.slate_limit, "--", PURPLE, 1.3, "Limit of any slate"),
        (curves.weight_limit, "--", BLUE, 1.3, "Limit of weights in budget"),
        (curves.fixed_weights, "-", GREY, 1.8, "One weight for all"),
    ):
        axes.plot(
            curve[PURCHASES.name], curve[objective.name], style, c=colour, lw=width, label=label
        )
    axes.plot(0, 0, "+", color=INK, ms=15, mew=1.8, zorder=4, label="Today's ranking")
    for result in report.rows:
        marker, colour, size = _MARKS.get(result.name, ("X", INK, 8))
        across, up = result.purchases, result.of(objective)
        axes.plot([across.low, across.high], [up.value] * 2, color=colour, lw=0.9, alpha=0.6)
        axes.plot([across.value] * 2, [up.low, up.high], color=colour, lw=0.9, alpha=0.6)
        label = f"{result.name} {signed(up.value)}%, GMV {signed(result.of(GMV).value)}%"
        face, edge = ("white", colour) if result.gate_failures else (colour, "white")
        mark: dict[str, Any] = {"mec": edge, "mfc": face, "ms": size, "mew": 1.2, "zorder": 3}
        axes.plot(
            across.value, up.value, marker, label=label.replace("-", "\N{MINUS SIGN}"), **mark
        )
    gains = [result.of(objective) for result in report.rows]
    top = max(0.5, *(gain.high for gain in gains), *curves.slate_limit[objective.name])
    bottom = min(0.0, *(gain.low for gain in gains))
    axes.set(xlim=(left, right), ylim=(bottom - 0.12 * top, 1.08 * top))
    axes.set(xlabel="Change in purchases", ylabel=f"Change in {objective.noun}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=_ROUND))
        axis.set_major_formatter(as_change())
    if figure.get_figwidth() > figure.get_figheight():
        figure.legend(loc="outside right center", labelspacing=0.8)
    else:
        figure.legend(loc="outside lower center")


def fixed_weights(figure: Figure, report: Report) -> None:
    axes, sweep = figure.subplots(), report.curves.fixed_weights
    axes.axhline(0, color=GREY, lw=0.8)
    for measure in MEASURES:
        axes.plot(sweep["weight"], sweep[measure.name], label=measure.label, **LINES[measure.name])
    if len({one.weight for one in report.today}) == 1:
        axes.plot(report.today[0].weight, 0, "+", color=INK, ms=15, mew=1.8)
    axes.set(xlabel="Weight", ylabel="Change from today's ranking")
    axes.yaxis.set_major_formatter(as_change())
    figure.legend(loc="outside upper center", ncols=4 if figure.get_figwidth() > 5 else 2)


def chosen_weights(figure: Figure, weights: Curve) -> None:
    _set_margins(figure)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[2, 3])
    edges = np.array(weights["edges"])
    middles = (edges[1:] + edges[:-1]) / 2
    upper.stairs(weights["share"], edges, fill=True, color=GREY)
    upper.set_ylabel("Impressions")
    upper.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for measure in (AD_REVENUE, PURCHASES, GMV):
        line = LINES[measure.name]
        lower.plot(middles, weights[measure.name], marker=".", label=measure.label, **line)
    lower.set(xlabel="Chosen weight", ylabel="Times the mean", xlim=(edges[0], edges[-1]))
    lower.set_ylim(0, max(2.0, lower.get_ylim()[1]))
    figure.legend(loc="lower center", ncols=3, columnspacing=0.8, handletextpad=0.4, borderpad=0)
    for axes in (upper, lower):
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=_ROUND))
        axes.yaxis.set_label_coords(-0.18, 0.5)


def reliability(figure: Figure, found: Reliability, reach: float) -> None:
    """`reach` is the largest error to make room for, in percent, so that charts share a scale."""
    _set_margins(figure)
    axes, is_rate = figure.subplots(), found.feature == "ad_rate"
    typical = np.array([one.typical for one in found.bins])
    ratios = [(one.observed, one.low, one.high, one.corrected) for one in found.bins]
    observed, low, high, corrected = 100 * (np.array(ratios, float).T - 1)
    axes.axhline(0, color=GREY, lw=1)
    axes.vlines(typical, low, high, color=BLUE, lw=1)
    axes.plot(typical, observed, "o", color=BLUE, ms=5, zorder=3, label="The log")
    if not np.isnan(corrected).all():
        axes.plot(typical, corrected, color=ORANGE, label="The correction")
    label = "Ad rate" if is_rate else f"Times the impression's typical {found.noun}"
    axes.set(xlabel=label, ylabel="Purchases against ptr", ylim=(-min(reach, 105), reach))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=_ROUND))
    axes.xaxis.set_major_formatter(lambda at, _: f"{100 * at:g}%" if is_rate else f"{at:g}")
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=_ROUND))
    axes.yaxis.set_major_formatter(as_change())
    figure.legend(loc="lower center", ncols=2, borderpad=0)


def _set_margins(figure: Figure) -> None:
    """For the many small charts: working out a layout would double the time to draw them."""
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.22, right=0.96, bottom=0.25, top=0.97, hspace=0.18)

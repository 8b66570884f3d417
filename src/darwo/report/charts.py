"""The report's charts. None holds text from the log."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from darwo.report.calibration import Reliability
from darwo.report.curves import ChosenWeights
from darwo.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, PURPLE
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
_CHANGE = FuncFormatter(lambda value, _: f"{value:+g}%" if abs(value) > 1e-9 else "0")


def frontier(figure: Figure, report: Report) -> None:
    axes, curves, goal = figure.subplots(), report.curves, -report.goal.max_purchase_loss
    left, right = curves.weight_limit.purchases[0], curves.weight_limit.purchases[-1]
    axes.axvspan(goal, right, color=GREEN, alpha=0.07, lw=0, label="Purchases meet the goal")
    for limit, colour, label in (
        (curves.slate_limit, PURPLE, "Limit of any slate"),
        (curves.weight_limit, BLUE, "Limit of weights in budget"),
    ):
        axes.plot(limit.purchases, limit.ad_revenue, "--", color=colour, lw=1.3, label=label)
    sweep = curves.fixed_weights
    axes.plot(sweep.purchases, sweep.ad_revenue, color=GREY, label="One weight for all")
    axes.plot(0, 0, "+", color=INK, ms=15, mew=1.8, zorder=4, label="Current weight")
    for result in report.policies:
        marker, colour, size = _MARKS.get(result.policy, ("X", INK, 8))
        across, up = result.purchases, result.ad_revenue
        axes.plot([across.low, across.high], [up.value] * 2, color=colour, lw=0.9, alpha=0.6)
        axes.plot([across.value] * 2, [up.low, up.high], color=colour, lw=0.9, alpha=0.6)
        label = f"{result.policy} {signed(up.value)}%"
        face, edge = ("white", colour) if result.gate_failures else (colour, "white")
        axes.plot(
            across.value,
            up.value,
            marker,
            mec=edge,
            mfc=face,
            ms=size,
            mew=1.2,
            zorder=3,
            label=label,
        )
    gains = [result.ad_revenue.high for result in report.policies]
    top = max(1.0, *gains, *curves.slate_limit.ad_revenue)
    bottom = min(0.0, *(result.ad_revenue.low for result in report.policies))
    axes.set(xlim=(left, right), ylim=(bottom - 0.12 * top, 1.08 * top))
    axes.set(xlabel="Change in purchases", ylabel="Change in ad revenue")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_CHANGE)
    if figure.get_figwidth() > figure.get_figheight():
        figure.legend(loc="outside right center", labelspacing=0.8)
    else:
        figure.legend(loc="outside lower center", ncols=2)


def fixed_weights(figure: Figure, report: Report) -> None:
    axes, sweep = figure.subplots(), report.curves.fixed_weights
    axes.axhline(0, color=GREY, lw=0.8)
    axes.plot(sweep.weight, sweep.ad_revenue, color=BLUE, label="Ad revenue")
    axes.plot(sweep.weight, sweep.total_revenue, ":", color=INK, label="Total revenue")
    axes.plot(sweep.weight, sweep.purchases, "--", color=ORANGE, label="Purchases")
    axes.plot(report.placement.current_weight, 0, "+", color=INK, ms=15, mew=1.8)
    axes.set(xlabel="Weight", ylabel="Change from the current weight (+)")
    axes.yaxis.set_major_formatter(_CHANGE)
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1)


def chosen_weights(figure: Figure, weights: ChosenWeights) -> None:
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[2, 3])
    edges = np.array(weights.edges)
    middles = (edges[1:] + edges[:-1]) / 2
    upper.bar(middles, weights.share, 0.88 * np.diff(edges), color=GREY)
    upper.set_ylabel("Impressions")
    upper.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    lower.plot(middles, weights.ad_revenue, ".-", color=BLUE, label="Ad revenue")
    lower.plot(middles, weights.purchases, ".--", color=ORANGE, label="Purchases")
    lower.set(xlabel="Chosen weight", ylabel="Times the mean", xlim=(edges[0], edges[-1]))
    lower.set_ylim(0, max(2.0, lower.get_ylim()[1]))
    figure.legend(loc="outside lower center", ncols=2)
    figure.align_ylabels()


def reliability(figure: Figure, found: Reliability) -> None:
    axes = figure.subplots()
    ptr, rate, low, high = np.array(
        [(one.mean_ptr, one.purchase_rate, one.low, one.high) for one in found.bins]
    ).T
    top = 1.08 * max(ptr.max(), high.max())
    axes.plot([0, top], [0, top], "--", color=GREY, lw=1, label="Perfect calibration")
    axes.vlines(ptr, low, high, color=BLUE, lw=1)
    axes.plot(ptr, rate, "o", color=BLUE, ms=5, label="The log")
    axes.set(xlabel="Mean ptr", ylabel="Share purchased", xlim=(0, top), ylim=(0, top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.legend(loc="upper left")

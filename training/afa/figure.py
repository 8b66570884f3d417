"""The paper's Figure 2: observations, the surrogate with its band, acquisition and next arms."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from darwo.errors import InputError
from darwo.training.afa.paper import PaperOptimizer
from darwo.training.afa.space import Array
from darwo.training.afa.tuner import Thresholds, Tuner

LABELS = {"scale": "Scale", "ctr": "CTR", "quality": "Quality", "revenue": "Revenue"}
SLICE_POINTS = 161
Z95 = 1.96


@dataclass(frozen=True)
class _Panel:
    label: str
    band: Array  # rows: low, mean, high
    points: Array
    observed: Array
    errors: Array | None = None
    limit: float | None = None


def draw_round(tuner: Tuner, next_arms: Iterable[Thresholds] = ()) -> Figure:
    """A column for each threshold, with a row for each modelled quantity and one for acquisition.

    With several thresholds, each column is a slice through the first of the next arms, or through
    the recommendation if there are none. Observations fade with their distance from the slice.
    """
    if not tuner.rounds:
        raise InputError("There are no results yet. Tell the tuner a round first.")
    space, metrics = tuner.space, len(tuner.utility().lifts)
    rows = 2 if tuner.method else 1 + metrics
    upcoming = space.encode(map(space.check, next_arms))
    centre = upcoming[0] if len(upcoming) else space.encode([tuner.recommend().thresholds])[0]
    optimizer, dims = tuner.optimizer(), len(space.names)
    figure = Figure(figsize=(3.5 + 3 * dims, 0.8 + 2 * rows), layout="constrained")
    grid = figure.subplots(rows, dims, sharex="col", sharey="row", squeeze=False)

    for dim, (*upper, lowest) in enumerate(grid.T):
        line = np.tile(centre, (SLICE_POINTS, 1))
        line[:, dim] = np.linspace(0, 1, SLICE_POINTS)
        x = space.values(line)[:, dim]
        if isinstance(optimizer, PaperOptimizer):
            panels = [_objective_panel(optimizer, line)]
        else:
            panels = _lift_panels(tuner, line)
        for axes, panel in zip(upper, panels, strict=True):
            distances = np.linalg.norm(np.delete(panel.points - centre, dim, axis=1), axis=1)
            _draw_panel(axes, panel, x, space.values(panel.points)[:, dim], distances)

        lowest.plot(x, optimizer.acquisition(line, upcoming[:0]), "tab:blue", label="Acquisition")
        if len(upcoming):
            heights = optimizer.acquisition(upcoming, upcoming[:0])
            lowest.plot(space.values(upcoming)[:, dim], heights, "o", c="navy", label="Next arms")
        lowest.set(ylabel="Acquisition", xscale="log" if space.logarithmic[dim] else "linear")
        lowest.set_xlabel(space.names[dim], parse_math=False)
        for axes in (*upper, lowest):
            axes.axvline(space.control[space.names[dim]], c="grey", lw=1, label="Control")
            axes.label_outer()

    figure.suptitle(f"After round {len(tuner.rounds)}")
    _add_legend(figure)
    return figure


def _lift_panels(tuner: Tuner, line: Array) -> list[_Panel]:
    surrogate, panels = tuner.utility().surrogate, []
    for metric, draws in surrogate.lifts(line).items():
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        band, data = np.array([low, draws.mean(axis=0), high]), surrogate.measured[metric]
        label, limit = f"{LABELS[metric]} lift (%)", tuner.limits.get(metric)
        panels.append(_Panel(label, band, data.points, data.lifts, Z95 * data.errors, limit))
    return panels


def _objective_panel(optimizer: PaperOptimizer, line: Array) -> _Panel:
    mean, sd = optimizer.predict(line)
    band = mean + np.outer([-Z95, 0, Z95], sd)
    return _Panel("Objective", band, optimizer.points, optimizer.objectives)


def _draw_panel(axes: Axes, panel: _Panel, x: Array, observed_x: Array, distances: Array) -> None:
    low, mean, high = panel.band
    axes.fill_between(x, low, high, color="tab:green", alpha=0.2, lw=0, label="95% band")
    axes.plot(x, mean, "--", color="tab:green", label="Surrogate")
    reds = [to_rgba("tab:red", opacity) for opacity in np.clip(1 - 2 * distances, 0.2, 1).tolist()]
    if panel.errors is not None:
        ends = panel.observed - panel.errors, panel.observed + panel.errors
        axes.vlines(observed_x, *ends, colors=reds, lw=1)
    axes.scatter(observed_x, panel.observed, color=reds, label="Observed")
    if panel.limit is not None:
        axes.axhline(-panel.limit, color="black", ls=":", label="Limit")
    axes.set_ylabel(panel.label)


def _add_legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)

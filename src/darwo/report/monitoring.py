"""The page that `evaluate` writes, and its run in MLflow."""

from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from matplotlib.figure import Figure

from darwo.evaluation.lifts import Change
from darwo.evaluation.monitoring import Day, Monitored
from darwo.ranking.measures import MEASURES, Goal, Measure
from darwo.registry.corrections import log_artifact
from darwo.registry.tracking import Run
from darwo.report.drawing import GREY, LINES, as_change
from darwo.report.pages import write_page
from darwo.training.runs import lift_metrics, log_results

_MOST_TICKS = 5


class Series(NamedTuple):
    """One measure's lift by day, for one chart."""

    title: str
    measure: Measure
    goal: float | None
    dates: list[Any]
    decided: list[Change]
    served: list[Change | None]


def write_monitoring(path: Path, found: Monitored, goal: Goal, **context: Any) -> None:
    days, goals = found.days, {measure: -loss for measure, loss in goal.guards}
    dates, decided, served = _columns(days)
    overall = [Series(one.label, one, goals.get(one), dates, decided, served) for one in MEASURES]
    guard, by_segment = goal.guards[0].measure, []
    for name in dict.fromkeys(one.name for day in days for one in day.segments):
        own = [(day.date, one) for day in days for one in day.segments if one.name == name]
        if 2 * len(own) < len(days):  # A line through a few busy days would mislead.
            continue
        when, changes = map(list, zip(*own, strict=True))
        by_segment.append(Series(name, guard, goals[guard], when, changes, []))
    charts = {"overall": overall, "by_segment": by_segment, "draw": _draw}
    write_page(path, "monitoring.html", found=found, goal=goal, guard=guard, **charts, **context)


def track_monitoring(run: Run, found: Monitored, page: Path) -> None:
    log_results(run, found.evaluation, {}, {})
    served = lift_metrics(found.served, "served_") if found.served else {}
    run.log(metrics=served | {"misses": len(found.misses)})
    log_artifact(run, "days.json", msgspec.json.encode(found.days))
    run.log_file(page)


def _columns(days: list[Day]) -> tuple[list[Any], list[Change], list[Change | None]]:
    return [day.date for day in days], [day.decided for day in days], [day.served for day in days]


def _draw(figure: Figure, series: Series) -> None:
    axes, dates, color = figure.subplots(), series.dates, LINES[series.measure.name]["color"]
    lifts = [change.of(series.measure) for change in series.decided]
    bounds = [one.low for one in lifts], [one.high for one in lifts]
    axes.fill_between(dates, *bounds, color=color, alpha=0.15, linewidth=0)
    axes.plot(dates, [one.value for one in lifts], color=color, marker=".", label="Would decide")
    if any(series.served):
        served = [one.of(series.measure).value if one else float("nan") for one in series.served]
        axes.plot(dates, served, "o", color=GREY, markersize=4, fillstyle="none", label="Served")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    axes.axhline(series.goal or 0, color=GREY, linewidth=1, linestyle="--")
    days = (dates[-1] - dates[0]).days + 1  # Some may have no figures.
    ticks = [dates[0] + timedelta(day) for day in range(0, days, days // _MOST_TICKS + 1)]
    axes.set_xticks(ticks, [f"{day:%d %b}" for day in ticks])
    axes.yaxis.set_major_formatter(as_change())

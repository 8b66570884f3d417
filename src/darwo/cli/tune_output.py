"""How `darwo tune` shows a study to people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from darwo.results import WIDTH, printable, table

if TYPE_CHECKING:
    from rich.console import RenderableType

    from darwo.registry.study import Arm, Study
    from darwo.training.afa.results import Estimate, Forecast, Recommendation
    from darwo.training.afa.simulation import Simulated

HEADINGS = {"scale": "Scale", "ctr": "CTR", "quality": "Quality", "revenue": "Revenue"}
GAP = 2

Cells = list[str]
"""A column of a table, headed by its first cell."""


def describe_plan(study: "Study") -> Iterator["RenderableType"]:
    plan = study.plan
    losses = {"CTR": plan.max_ctr_loss, "quality": plan.max_quality_loss}
    losses["revenue"] = plan.max_revenue_loss
    limits = ", ".join(f"{loss:g}% of {name}" for name, loss in losses.items() if loss is not None)
    origins = [f"follows {plan.follows}"] * bool(plan.follows)
    origins += ["starts from a log"] * bool(study.replay)
    yield (
        f"Study {study.name} {''.join(f'{origin}, and ' for origin in origins)}"
        f"maximises {plan.maximize}. It may lose {limits}."
    )
    for name, (low, high) in plan.bounds.items():
        today = plan.control[name]
        yield f"Threshold {name}: {today:.10g} today, bounds {low:.10g} to {high:.10g}."


def describe_pending(study: "Study") -> Iterator["RenderableType"]:
    arms = study.arms("pending")
    yield from _tables(
        ["Arm", "control", *(arm.name for arm in arms)],
        [["Round", "", *(str(arm.round) for arm in arms)]],
        _threshold_columns([study.plan.control, *(arm.thresholds for arm in arms)]),
    )


def describe_arms(study: "Study") -> Iterator["RenderableType"]:
    """The paper's Table 1, with a row for each arm."""
    if not (arms := study.arms()):
        return
    metrics = [m for m in HEADINGS if any(m in arm.lifts for arm in arms)]
    remarks = [_remark(arm) for arm in arms]
    yield from _tables(
        ["Arm", *(arm.name for arm in arms)],
        [["Round", *(str(arm.round) for arm in arms)]],
        _threshold_columns([arm.thresholds for arm in arms]),
        [["", *remarks]] * any(remarks),
        [[HEADINGS[metric], *(_lift(arm, metric) for arm in arms)] for metric in metrics],
    )


def describe_forecasts(forecasts: Sequence["Forecast"]) -> Iterator["RenderableType"]:
    if not forecasts:
        return
    yield "What the log suggests of the first arms, with 95% intervals:"
    yield from _tables(
        ["Arm", *map(str, range(1, len(forecasts) + 1))],
        _threshold_columns([one.thresholds for one in forecasts]),
        [
            [HEADINGS[metric], *(_interval(one.lifts[metric]) for one in forecasts)]
            for metric in forecasts[0].lifts
        ],
    )


def describe_recommendation(
    recommendation: "Recommendation", truth: Mapping[str, float] | None = None
) -> Iterator["RenderableType"]:
    spelt = ", ".join(f"{name}={value:.10g}" for name, value in recommendation.thresholds.items())
    if recommendation.keep_control:
        yield f"Recommended: keep the control, {spelt}."
    else:
        chance = recommendation.chance_within_limits
        yield f"Recommended: {spelt}, which keeps the limits with a chance of {chance:.0%}."
        rows = (
            [HEADINGS[metric], _interval(lift)] + ([f"{truth[metric]:+.2f}%"] if truth else [])
            for metric, lift in recommendation.lifts.items()
        )
        yield table(["Metric", "Expected lift (95% interval)", *["True lift"] * bool(truth)], rows)
    yield recommendation.advice


def describe_simulation(simulated: "Simulated") -> Iterator["RenderableType"]:
    yield from describe_plan(simulated.study)
    yield from describe_arms(simulated.study)
    yield from describe_recommendation(simulated.recommendation, simulated.true_lifts)


def _tables(labels: Cells, *groups: list[Cells]) -> Iterator["RenderableType"]:
    """As many tables as the columns need to fit the width, each led by the labels.

    A group of columns is split only if it is too wide for a table of its own.
    """
    tables = [[labels]]
    for group in groups:
        for columns in [group] if _fit([labels, *group]) else [[column] for column in group]:
            if len(tables[-1]) > 1 and not _fit(tables[-1] + columns):
                tables.append([labels])
            tables[-1] += columns
    for columns in tables:
        headings, *rows = zip(*columns, strict=True)
        yield from ("", table(headings, rows))
    yield ""


def _fit(columns: Iterable[Cells]) -> bool:
    return sum(max(len(printable(cell)) for cell in one) + GAP for one in columns) <= WIDTH + GAP


def _threshold_columns(arms: Sequence[Mapping[str, float]]) -> list[Cells]:
    return [[name, *(f"{arm[name]:.10g}" for arm in arms)] for name in arms[0]]


def _interval(lift: "Estimate") -> str:
    return f"{lift.mean:+.2f}% ({lift.low:+.2f}, {lift.high:+.2f})"


def _lift(arm: "Arm", metric: str) -> str:
    """With the half-width of its 95% interval."""
    if arm.state != "told" or metric not in arm.lifts:
        return ""
    return f"{arm.lifts[metric]:+.2f}% ±{1.96 * arm.lifts[f'{metric}_se']:.1f}"


def _remark(arm: "Arm") -> str:
    if arm.state != "told":
        return arm.state
    return ", ".join(["forced"] * arm.forced + ["corrected"] * bool(arm.corrections))

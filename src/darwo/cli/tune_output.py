"""How `darwo tune` shows a study to people."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from darwo.cli.experiments import percent, table

if TYPE_CHECKING:
    from rich.console import RenderableType

    from darwo.registry.study import Arm, Study
    from darwo.training.afa.results import Recommendation
    from darwo.training.afa.simulation import Simulated

HEADINGS = {"scale": "Scale", "ctr": "CTR", "quality": "Quality", "revenue": "Revenue"}


def spelt(thresholds: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.10g}" for name, value in thresholds.items())


def describe_plan(study: "Study") -> str:
    plan = study.plan
    losses = {"CTR": plan.max_ctr_loss, "quality": plan.max_quality_loss}
    losses["revenue"] = plan.max_revenue_loss
    limits = ", ".join(f"{name} {loss:g}%" for name, loss in losses.items() if loss is not None)
    follows = f", from {plan.follows}" if plan.follows else ""
    return f"Study {study.name}. Control: {spelt(plan.control)}{follows}. Most loss: {limits}."


def describe_pending(study: "Study") -> "RenderableType":
    rows = [[arm.name, str(arm.round), spelt(arm.thresholds)] for arm in study.arms("pending")]
    return table(
        ["Arm", "Round", "Thresholds"], [["control", "", spelt(study.plan.control)], *rows]
    )


def describe_arms(study: "Study") -> "RenderableType":
    """The paper's Table 1, with a row for each arm."""
    arms = study.arms()
    metrics = [m for m in HEADINGS if m in ("scale", "ctr") or any(m in a.lifts for a in arms)]
    rows = [
        [
            arm.name,
            str(arm.round),
            spelt(arm.thresholds),
            *(_lift(arm, m) for m in metrics),
            _remark(arm),
        ]
        for arm in arms
    ]
    headings = ["Arm", "Round", "Thresholds", *(HEADINGS[metric] for metric in metrics), ""]
    shown = len(headings) - (not any(row[-1] for row in rows))
    return table(headings[:shown], (row[:shown] for row in rows))


def describe_recommendation(
    recommendation: "Recommendation", truth: Mapping[str, float] | None = None
) -> Iterator["RenderableType"]:
    if recommendation.keep_control:
        yield f"Recommended: keep the control, {spelt(recommendation.thresholds)}."
    else:
        yield (
            f"Recommended: {spelt(recommendation.thresholds)}, "
            f"which keeps the limits with a chance of {recommendation.chance_within_limits:.0%}."
        )
        rows = (
            [HEADINGS[metric], percent(lift.mean, lift.low, lift.high)]
            + ([percent(truth[metric])] if truth else [])
            for metric, lift in recommendation.lifts.items()
        )
        yield table(["Metric", "Expected lift (95% interval)", *["True lift"] * bool(truth)], rows)
    yield recommendation.advice


def describe_simulation(simulated: "Simulated") -> Iterator["RenderableType"]:
    yield describe_plan(simulated.study)
    yield describe_arms(simulated.study)
    yield from describe_recommendation(simulated.recommendation, simulated.true_lifts)


def _lift(arm: "Arm", metric: str) -> str:
    """With the half-width of its 95% interval."""
    if arm.state != "told" or metric not in arm.lifts:
        return ""
    return f"{percent(arm.lifts[metric])} ±{1.96 * arm.lifts[f'{metric}_se']:.1f}"


def _remark(arm: "Arm") -> str:
    if arm.state != "told":
        return arm.state
    return ", ".join(["forced"] * arm.forced + ["corrected"] * bool(arm.corrections))

"""What a training gains and loses, for people and for programs."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict
from rich.console import RenderableType
from rich.table import Table

from darwo.cli.shared import LIFT_LABELS
from darwo.evaluation.lifts import Lift
from darwo.training.train import Trained

_OFTEN = 0.2


def summary(trained: Trained) -> dict[str, Any]:
    return {
        "version": trained.version,
        "policy": trained.model.policy,
        "kl_budget": trained.model.rule.kl_budget,
        "run_id": trained.run_id,
        "impressions": trained.impressions,
        "goal": asdict(trained.model.goal),
        "evaluation": trained.evaluation,
        "without_candidates": trained.without_candidates,
        "passes_gate": not trained.gate_failures,
        "gate_failures": trained.gate_failures,
    }


def describe(trained: Trained, next_step: str = "Next: darwo promote") -> Iterator[RenderableType]:
    model, held_out = trained.model, trained.evaluation
    yield f"Version {trained.version} ({model.policy}) is the challenger."
    yield (
        f"Against weight {model.placement.current_weight:g}, on {held_out.impressions:,} of the "
        "latest impressions, which it was not fitted to:\n"
    )
    table = Table("[95% interval]", *LIFT_LABELS.values(), box=None, pad_edge=False)
    rows = {f"/weight, {known}": found for known, found in trained.without_candidates.items()}
    for endpoint, found in {"/rerank": held_out, **rows}.items():
        table.add_row(endpoint, *(_shown(getattr(found, name)) for name in LIFT_LABELS))
    yield table
    budget = model.rule.kl_budget
    yield f"\n{held_out.breach_rate:.1%} of slates are over the KL budget of {budget:g}."
    if held_out.breach_rate > _OFTEN and model.rule.fixed_weight is None:
        yield (
            "No weight keeps it there, so they get the slate with the least KL, whatever that "
            "earns. Raise --kl-budget, or use --policy bonus, which always keeps it."
        )
    if model.weight_only.predictors:
        yield "/weight was judged first, and may then have been refitted with those impressions."
    else:
        yield f"/weight always answers {model.weight_only.fixed_weight:g}."
    if model.quality_thresholds:
        thresholds = ", ".join(f"{name} = {at:g}" for name, at in model.quality_thresholds.items())
        yield f"Both sides drop the candidates under the quality filter: {thresholds}."
    if model.rule.regressor:
        yield f"The search replaces the regressor's proposal on {held_out.fallback_rate:.0%}."
    yield "These are expectations under the log's ptr. Only an A/B test shows the real lift."
    if trained.gate_failures:
        yield "It does not pass the promotion gate:"
        yield from (f"- {failure}" for failure in trained.gate_failures)
    else:
        yield f"It passes the promotion gate. {next_step}"


def _shown(lift: Lift) -> str:
    return f"{lift.value:+z.1f}% [{lift.low:z.1f}, {lift.high:z.1f}]"

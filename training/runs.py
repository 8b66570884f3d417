"""What a training shows in MLflow."""

import re

import msgspec
from msgspec.structs import asdict

from darwo.evaluation.lifts import Change, Evaluation
from darwo.ranking.measures import MEASURES
from darwo.ranking.model import Model
from darwo.registry.corrections import log_artifact
from darwo.registry.tracking import Run
from darwo.training.dataset import Dataset
from darwo.training.policies import Regression

_MOST_SEGMENT_METRICS = 40
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_ -]")


def parameters(model: Model, dataset: Dataset) -> dict[str, object]:
    return {
        "policy": model.policy,
        "data_fingerprint": dataset.fingerprint,
        "impressions": dataset.impressions,
        "fit_impressions": len(dataset.fit),
        "holdout_impressions": len(dataset.holdout),
        "kl_budget": model.rule.kl_budget,
        **{f"{name}_price": price for name, price in asdict(model.rule.prices).items()},
        "segments": len(model.rule.segments),
        "purchases_seen": model.correction.purchases if model.correction else 0,
        "purchase_floor": model.rule.purchase_floor,
        "quality_thresholds": model.quality_thresholds,
        **asdict(model.goal),
        **asdict(model.placement),
    }


def log_results(
    run: Run,
    evaluation: Evaluation,
    without_candidates: dict[str, Evaluation],
    r2: dict[str, float],
) -> None:
    """Each segment has metrics under its name, and all of them are in `segments.json`."""
    metrics = _metrics(evaluation) | {f"weight_endpoint_{name}_r2": one for name, one in r2.items()}
    for known, change in without_candidates.items():
        metrics |= lift_metrics(change, f"weight_endpoint_{known}_")
    for segment in evaluation.segments[:_MOST_SEGMENT_METRICS]:
        metrics |= lift_metrics(segment, f"segment/{_NOT_IN_A_NAME.sub('_', segment.name)[:150]}/")
    run.log(metrics=metrics)
    if evaluation.segments:
        log_artifact(run, "segments.json", msgspec.json.encode(evaluation.segments))


def log_regressor(
    parent: Run, regression: Regression, params: dict[str, object], evaluation: Evaluation
) -> None:
    with parent.tracking.run(regression.name, parent, params | regression.parameters) as run:
        run.log(metrics=_metrics(evaluation) | {"r2": regression.r2})
        if regression.booster:
            log_artifact(run, "booster.ubj", regression.booster)


def lift_metrics(change: Change, prefix: str = "") -> dict[str, float]:
    metrics: dict[str, float] = {}
    for measure in MEASURES:
        name, lift = f"{prefix}{measure.name}_lift", change.of(measure)
        metrics |= {name: lift.value, f"{name}_low": lift.low, f"{name}_high": lift.high}
    return metrics


def _metrics(evaluation: Evaluation) -> dict[str, float]:
    rates = ("impressions", "breach_rate", "fallback_rate")
    return lift_metrics(evaluation) | {name: getattr(evaluation, name) for name in rates}

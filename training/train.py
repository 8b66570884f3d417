"""One training: from a log to a registered challenger, tracked as an MLflow run."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import asdict, replace

from darwo import progress
from darwo.evaluation.gate import gate_failures
from darwo.evaluation.lifts import Change, Evaluation, Lift, evaluate
from darwo.health import check_feast
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.stored import BrokenModelError
from darwo.registry.tracking import Run
from darwo.settings.file import overridden
from darwo.settings.schema import Settings
from darwo.tables.sources import shown
from darwo.training.dataset import Dataset, load_dataset
from darwo.training.fit import fit_or_advise, model_of
from darwo.training.policies import Regression, check_name
from darwo.training.problem import Problem
from darwo.training.weight_only.features import fit_and_publish

_REFERENCES = ("ols", "gbt")
"""The paper's regressors, which every training tracks beside its own."""


@dataclass(frozen=True)
class Trained:
    version: str
    run_id: str
    model: Model
    impressions: int
    evaluation: Evaluation
    without_candidates: dict[str, Change]
    gate_failures: list[str]


def train(project: Project, source: str, scheduler: str | None = None) -> Trained:
    """Nothing is stored until the model is fitted, and the challenger moves last."""
    registry = Registry(project)
    # Wrong settings and unreachable stores fail before the long work.
    check_name(project.settings.policy)
    check_feast(project)
    settings = with_champions_filter(registry, project.settings)

    dataset = load_dataset(source, settings, scheduler, observe=True)
    problem = Problem(dataset.fit, settings)
    policies = dict.fromkeys([settings.policy, *_REFERENCES])
    with progress.step("Fitting and calibrating", len(policies)) as advance:
        judged: dict[str, tuple[Model, Evaluation, Regression | None]] = {}
        for policy in policies:
            fitted = fit_or_advise(problem, policy)
            model = model_of(problem, policy, fitted)
            judged[policy] = model, evaluate(model, dataset.holdout), fitted.regression
            advance(1)
    model, evaluation, _ = judged[settings.policy]
    weight_only, without_candidates, r2 = fit_and_publish(project, dataset, problem)
    model = replace(model, weight_only=weight_only)

    parameters = _parameters(model, dataset) | {"log": shown(source)}
    failures = gate_failures(evaluation, model.goal, settings)
    with (
        progress.step("Registering the model"),
        registry.tracking.run(f"train {model.policy}", params=parameters) as run,
    ):
        run.log(metrics=_metrics(evaluation))
        for known, change in without_candidates.items():
            run.log(metrics=_metrics(change, f"weight_endpoint_{known}_"))
        run.log(metrics={f"weight_endpoint_{name}_r2": found for name, found in r2.items()})
        for own_model, own_evaluation, regression in judged.values():
            if regression:
                _track(run, regression, _parameters(own_model, dataset), _metrics(own_evaluation))
        version = registry.register(model, run, dataset.holdout, evaluation, not failures)
    return Trained(
        version, run.id, model, dataset.impressions, evaluation, without_candidates, failures
    )


def with_champions_filter(registry: Registry, settings: Settings) -> Settings:
    """A retrained model keeps the quality filter that a study gave the champion, unless set."""
    champion = registry.aliases().get(CHAMPION)
    if champion and "quality_thresholds" not in settings.model_fields_set:
        with suppress(BrokenModelError):
            thresholds = registry.load(champion).quality_thresholds
            return overridden(settings, quality_thresholds=thresholds)
    return settings


def _parameters(model: Model, dataset: Dataset) -> dict[str, object]:
    return {
        "policy": model.policy,
        "data_fingerprint": dataset.fingerprint,
        "impressions": dataset.impressions,
        "fit_impressions": len(dataset.fit),
        "holdout_impressions": len(dataset.holdout),
        "kl_budget": model.rule.kl_budget,
        "purchase_price": model.rule.prices.purchase,
        "organic_price": model.rule.prices.organic,
        "purchase_floor": model.rule.purchase_floor,
        "quality_thresholds": model.quality_thresholds,
        **asdict(model.goal),
        **asdict(model.placement),
    }


def _metrics(evaluation: Evaluation | Change, prefix: str = "") -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name, found in asdict(evaluation).items():
        if isinstance(found, Lift):
            lift = f"{prefix}{name}_lift"
            metrics |= {lift: found.value, f"{lift}_low": found.low, f"{lift}_high": found.high}
        else:
            metrics[prefix + name] = found
    return metrics


def _track(
    parent: Run, regression: Regression, parameters: dict[str, object], metrics: dict[str, float]
) -> None:
    with parent.tracking.run(regression.name, parent, parameters | regression.parameters) as run:
        run.log(metrics=metrics | {"r2": regression.r2})
        if regression.booster:
            with TemporaryDirectory() as folder:
                file = Path(folder, "booster.ubj")
                file.write_bytes(regression.booster)
                run.log_file(file)

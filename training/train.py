"""One training: from a log to a registered challenger."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict, replace

from darwo import progress
from darwo.evaluation.baseline import Baseline
from darwo.evaluation.gate import for_registry, gate_failures
from darwo.evaluation.judging import if_adverse, judge
from darwo.evaluation.lifts import Change, Evaluation
from darwo.health import check_feast
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.corrections import log_correction
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.registry.stored import BrokenModelError
from darwo.settings.file import overridden
from darwo.settings.schema import Settings
from darwo.tables.sources import Source, shown
from darwo.training import runs
from darwo.training.dataset import Dataset, load_dataset
from darwo.training.fit import fit_or_advise
from darwo.training.policies import PAPERS, Regression, check_name, load_policies
from darwo.training.problem import Problem
from darwo.training.today import SegmentToday
from darwo.training.weight_only.features import fit_and_publish

_REFERENCES = ("ols", "gbt")
"""The paper's regressors, which every training tracks beside its own."""
_REFERENCE_IMPRESSIONS = 1500


@dataclass(frozen=True)
class Trained:
    version: str
    run_id: str
    model: Model
    impressions: int
    today: list[SegmentToday]
    evaluation: Evaluation
    without_candidates: dict[str, Evaluation]
    if_adverse: Change | None
    """Where ptr is taken on trust: the result if higher ad rates sold less than it says."""
    gate_failures: list[str]
    kept_from_champion: dict[str, Any]
    notes: list[str]


def train(
    project: Project,
    source: Source,
    scheduler: str | None = None,
    outcomes: Source | None = None,
    since: str | None = None,
) -> Trained:
    """Nothing is stored until the model is fitted, and the challenger moves last."""
    registry = Registry(project)
    # Wrong settings and unreachable stores fail before the long work.
    check_name(project.settings.policy)
    check_feast(project)
    champion, serving = models_in_service(registry)
    kept = kept_settings(champion, project.settings)
    settings = overridden(project.settings, **kept)

    dataset = load_dataset(
        source,
        settings,
        scheduler,
        observe=True,
        outcomes=outcomes,
        since=since,
        serving=serving,
        tracking=registry.tracking,
    )
    problem = dataset.problem(settings)
    load_policies()
    # The policy's kernels release the GIL, and Feast's work mostly holds it, so they share well.
    # Feast changes the process's warning filters when it is imported, and this undoes that.
    with (
        progress.step("Fitting, and building features in Feast"),
        warnings.catch_warnings(),
        ThreadPoolExecutor(1) as beside,
    ):
        fitting = beside.submit(_fit_with_references, problem, dataset)
        weight_only, without_candidates, r2 = fit_and_publish(
            project, dataset, problem, once=fitting.result
        )
    (model, evaluation, _), *_ = regressors = fitting.result()
    model = replace(model, weight_only=weight_only)
    failures = gate_failures(evaluation, model.goal, settings)

    parameters = runs.parameters(model, dataset) | {"log": shown(source)}
    with (
        progress.step("Registering the model"),
        registry.tracking.run(f"train {model.policy}", params=parameters) as run,
    ):
        runs.log_results(run, evaluation, without_candidates, r2)
        for own, judged, regression in regressors:
            if regression:
                runs.log_regressor(run, regression, runs.parameters(own, dataset), judged)
        if dataset.evidence and model.correction and not model.correction.run_id:
            model = replace(
                model, correction=log_correction(run, model.correction, dataset.evidence)
            )
        stored = for_registry(evaluation, model.goal)
        version = registry.register(model, run, dataset.holdout, stored, not failures)
    return Trained(
        version=version,
        run_id=run.id,
        model=model,
        impressions=dataset.impressions,
        today=dataset.today,
        evaluation=evaluation,
        without_candidates=without_candidates,
        if_adverse=None if model.correction else if_adverse(model, dataset.holdout),
        gate_failures=failures,
        kept_from_champion=kept,
        notes=[*dataset.notes, *_out_of_reach(problem, model)],
    )


def _fit_with_references(
    problem: Problem, dataset: Dataset
) -> list[tuple[Model, Evaluation, Regression | None]]:
    """The policy that the settings name, and then the references, each fitted and judged."""

    def judged(
        on: Problem, policy: str, later: Baseline
    ) -> tuple[Model, Evaluation, Regression | None]:
        fitted = fit_or_advise(on, policy)
        model = on.model(fitted.rule, policy)
        return model, judge(model, later), fitted.regression

    own = judged(problem, problem.settings.policy, problem.on(dataset.holdout).baseline)
    few = problem.on(dataset.fit.thinned(_REFERENCE_IMPRESSIONS))
    judges = Baseline(problem.today, dataset.holdout.thinned(_REFERENCE_IMPRESSIONS))
    return [own, *(judged(few, name, judges) for name in _REFERENCES if name != own[0].policy)]


def _out_of_reach(problem: Problem, model: Model) -> list[str]:
    """Only a ranker that no weight reproduces can put the default goal out of reach."""
    if model.policy in PAPERS or not any(strip.logged_ratios for strip in model.strips.values()):
        return []
    names = [*(" in ".join(filter(None, key)) for key in problem.segments), "the other segments"]
    missed = [names[group] for group in problem.missed_groups(model.rule)]
    where = f" in {', '.join(missed)}" if problem.segments else ""
    remedy = (
        "Relax the goal." if model.policy == "bonus" else "Try --policy bonus, or relax the goal."
    )
    return [f"This policy cannot match your ranker's slates{where}. {remedy}"] * bool(missed)


def models_in_service(registry: Registry) -> tuple[Model | None, Model | None]:
    """The champion, and the model that may have ranked a log: before any champion, a challenger."""
    aliases = registry.aliases()
    version = aliases.get(CHAMPION) or aliases.get(CHALLENGER)
    with suppress(BrokenModelError):
        if version:
            model = registry.load(version)
            return model if CHAMPION in aliases else None, model
    return None, None


def kept_settings(champion: Model | None, settings: Settings) -> dict[str, Any]:
    """The champion's policy, goal and filter, where they differ and the settings do not say."""
    if champion is None:
        return {}
    rule = champion.rule
    own = asdict(champion.goal) | {
        "policy": champion.policy,
        "purchase_floor": rule.purchase_floor,
        "quality_thresholds": champion.quality_thresholds,
    }
    # A model that 0.1.0 trained lists none, and does not say whether its budget was set.
    if (
        champion.marketplaces is not None
        and not rule.allows_today
        and champion.policy not in PAPERS
    ):
        own["kl_budget"] = rule.kl_budget
    return {
        name: value
        for name, value in own.items()
        if name not in settings.model_fields_set and value != getattr(settings, name)
    }

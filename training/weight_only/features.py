"""A training's histories in Feast: retrieved point in time for the fit, then published."""

from darwo import progress
from darwo.project import Project
from darwo.training.dataset import Dataset
from darwo.training.problem import Problem
from darwo.training.weight_only.fit import WeightOnlyFit, fit_weight_only


def fit_and_publish(project: Project, dataset: Dataset, problem: Problem) -> WeightOnlyFit:
    """Fit /weight on point-in-time features, and materialise them for it."""
    from darwo.feature_repo.publish import publish
    from darwo.feature_repo.snapshots import snapshots_of

    assert dataset.observed is not None
    with (
        progress.step("Building features in Feast"),
        snapshots_of(dataset.observed, project.settings) as snapshots,
    ):
        fitted = fit_weight_only(problem, dataset.holdout, snapshots)
        publish(project, snapshots)
    return fitted

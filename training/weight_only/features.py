"""A training's histories in Feast: retrieved point in time for the fit, then published."""

from collections.abc import Callable

from msgspec.structs import replace

from darwo.feature_repo.config import set_family
from darwo.project import Project
from darwo.registry.history_sets import claim_history_set
from darwo.registry.models import Registry
from darwo.training.dataset import Dataset
from darwo.training.problem import Problem
from darwo.training.weight_only.fit import WeightOnlyFit, fit_weight_only


def fit_and_publish(
    project: Project, dataset: Dataset, problem: Problem, once: Callable[[], object]
) -> WeightOnlyFit:
    """Fit /weight on point-in-time features, and materialise them as a set that nothing serves.

    Nothing is stored before `once` has returned.
    """
    from darwo.feature_repo.publish import publish
    from darwo.feature_repo.snapshots import snapshots_of

    assert dataset.observed is not None
    with snapshots_of(dataset.observed, project.settings) as snapshots:
        fitted = fit_weight_only(problem, dataset.holdout, snapshots)
        once()
        history_set = _claim(project)
        publish(project, snapshots, history_set)
    return fitted._replace(weight_only=replace(fitted.weight_only, history_set=history_set))


def _claim(project: Project) -> str:
    registry = Registry(project)
    tracking = registry.tracking
    address = None if tracking.embedded else tracking.registry_uri.rpartition("@")[2].rstrip("/")
    return claim_history_set(registry, set_family(project, address))

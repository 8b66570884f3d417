"""A study's recommendation as a model version, to be promoted and rolled back like any other."""

from darwo.errors import RefusedError
from darwo.project import Project
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.study import Study, Thresholds
from darwo.settings.file import overridden


def with_filter(project: Project, study: Study, thresholds: Thresholds) -> Project:
    """The settings to train with: the champion's policy, goal and budget, and the new filter."""
    if study.plan.simulated:
        raise RefusedError(
            f"The study {study.name} is simulated, so its thresholds say nothing about your ads. "
            "Name a real one with --study."
        )
    registry = Registry(project)
    options: dict[str, object] = {
        "quality_thresholds": project.settings.quality_thresholds | thresholds
    }
    if version := registry.aliases().get(CHAMPION):
        champion = registry.load(version)
        options = {
            "policy": champion.policy,
            "max_purchase_loss": champion.goal.max_purchase_loss,
            "max_revenue_loss": champion.goal.max_revenue_loss,
            "kl_budget": champion.rule.kl_budget,
            "quality_thresholds": champion.quality_thresholds | thresholds,
        }
    return Project(project.root, overridden(project.settings, **options))

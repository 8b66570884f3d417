"""A study's recommendation as a model version, to be promoted and rolled back like any other."""

from typing import Any

from msgspec.structs import asdict

from darwo.errors import RefusedError
from darwo.project import Project
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.study import Study, Thresholds


def training_options(project: Project, study: Study, thresholds: Thresholds) -> dict[str, Any]:
    """For `darwo.train`: the champion's policy, goal and budget, and the new filter."""
    if study.plan.simulated:
        raise RefusedError(
            f"The study {study.name} is simulated, so its thresholds say nothing about your ads. "
            "Name a real one with --study."
        )
    registry = Registry(project)
    version = registry.aliases().get(CHAMPION)
    champion = registry.load(version) if version else None
    study.check_servable(champion, project.settings)
    if champion is None:
        return {"quality_thresholds": project.settings.quality_thresholds | thresholds}
    goal = {name: "unset" if x is None else x for name, x in asdict(champion.goal).items()}
    return goal | {
        "policy": champion.policy,
        "kl_budget": "unset" if champion.rule.allows_today else champion.rule.kl_budget,
        "quality_thresholds": champion.quality_thresholds | thresholds,
    }

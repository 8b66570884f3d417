"""Storing a steering step: the champion with new prices, as a version of its own."""

from collections.abc import Mapping

from msgspec import Struct

from darwo.evaluation.lifts import Evaluation
from darwo.ranking.model import Model
from darwo.registry.lineage import PARENT_TAG, trained_of
from darwo.registry.lock import locked
from darwo.registry.models import CHAMPION, TRAINED_TAG, Registry
from darwo.registry.tracking import Run


def crown_step(
    registry: Registry, parent: str, model: Model, run: Run, tags: Mapping[str, str] | None = None
) -> str | None:
    """Register a steered model and make it champion, unless `parent` is no longer the champion.

    Returns the new version, or None. The step carries its training's held-out results. The
    challenger, the earlier champions and the rollout stay as they are.
    """
    evaluation = registry.evaluation(parent, Evaluation) or Struct()
    passed_gate = registry.summary(parent)["passed_gate"]
    tags = {**(tags or {}), PARENT_TAG: parent, TRAINED_TAG: trained_of(registry, parent)}
    with locked(registry):
        if registry.aliases().get(CHAMPION) != parent:
            return None
        version = registry.register(model, run, None, evaluation, passed_gate, tags, alias=None)
        if registry.aliases().get(CHAMPION) != parent:  # A slow upload can outlast the lease.
            return None
        registry.set_alias(CHAMPION, version)
    return version

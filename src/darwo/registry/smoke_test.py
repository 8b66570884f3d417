"""The test that a version must pass before it is promoted, restored or served."""

import numpy as np

from darwo.frameworks import cause_of
from darwo.ranking.decider import Decider
from darwo.ranking.model import Model
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.registry.models import Registry
from darwo.registry.stored import BrokenModelError


def smoke_tested(registry: Registry, version: str) -> Model:
    """The version, once it has answered with and without candidates, or BrokenModelError."""
    model = registry.load(version)
    share = np.linspace(0.01, 0.2, 20)
    items = [str(item) for item in range(len(share))]
    try:
        decision = Decider(model).decide(items, 100 * share, share[::-1].copy(), share)
        if not np.isfinite([decision.weight, *WeightOnlyDecider(model).try_out()]).all():
            raise ValueError("it gives a weight that is not a number")
    except Exception as error:
        raise BrokenModelError(
            f"Version {version} does not run: {cause_of(error)}. Train again."
        ) from None
    return model

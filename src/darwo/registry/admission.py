"""What a version must show before it gets any traffic, as champion or in a test."""

from dataclasses import dataclass
from typing import Self

from darwo.errors import RefusedError
from darwo.evaluation.gate import gate_failures
from darwo.evaluation.lifts import Evaluation
from darwo.ranking.model import Model
from darwo.registry.lineage import is_rolled_back
from darwo.registry.models import CHALLENGER, Registry
from darwo.registry.smoke_test import smoke_tested
from darwo.registry.stored import BrokenModelError


@dataclass(frozen=True)
class Candidate:
    """A version that loads and runs."""

    version: str
    model: Model
    is_named: bool
    """Asked for by its number, rather than by an alias that training moves."""

    @classmethod
    def find(cls, registry: Registry, wanted: str | int | None) -> Self:
        """By default the challenger."""
        version = registry.resolve(CHALLENGER if wanted is None else wanted)
        try:
            model = smoke_tested(registry, version)
        except BrokenModelError as error:
            raise RefusedError(f"{error} Not even --force gives it traffic.") from None
        return cls(version, model, str(wanted).strip().isdigit())

    def check_not_rolled_back(self, registry: Registry, command: str) -> None:
        if not self.is_named and is_rolled_back(registry, self.version):
            raise RefusedError(
                f"Version {self.version} was rolled back. Train another, or bring it back by "
                f"name: {command} {self.version}"
            )


def failures_at_gate(registry: Registry, version: str, model: Model) -> list[str]:
    """Under the project's margins as they are now."""
    evaluation = registry.evaluation(version, Evaluation)
    if evaluation is None:
        return ["It has no held-out results. Use a version that `darwo train` judged."]
    return gate_failures(evaluation, model.goal, registry.tracking.project.settings)

"""Picking a weight without the candidates."""

from darwo.ranking.decision import Decision
from darwo.ranking.model import Floats, Model


class BlindWeigher:
    def __init__(self, model: Model, version: str = "") -> None:
        self.model, self.version = model, version
        self.needs_history = True

    def weigh(
        self,
        features: Floats | None,
        seed: Floats | None,
        group: Floats | None,
        marketplace: str = "",
        category: str = "",
    ) -> Decision:
        weight = self.model.blind.fixed_weight
        return Decision(weight, 0.0, None, None, None, "fixed", None, self.version)

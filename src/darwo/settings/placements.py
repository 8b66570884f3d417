"""Settings for one placement."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from darwo.ranking.model import MAX_SLOTS
from darwo.settings.section import Section

Slots = Annotated[int, Field(ge=1, le=MAX_SLOTS)]
Weight = Annotated[float, Field(ge=0, le=1000)]


class PlacementSettings(Section):
    """What is set here overrides what the log shows."""

    slots: Slots | None = None
    slot_weights: list[PositiveFloat] | None = Field(
        default=None, min_length=1, max_length=MAX_SLOTS
    )
    current_weight: Weight | None = None

    @property
    def slot_count(self) -> int | None:
        return len(self.slot_weights) if self.slot_weights else self.slots

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.slot_weights:
            check_slot_weights(self.slot_weights, self.slots or len(self.slot_weights))
        return self


def check_slot_weights(slot_weights: Sequence[float], slots: int) -> None:
    if len(slot_weights) != slots:
        raise ValueError(f"slot_weights needs one value for each of {slots} slots")
    if any(lower > upper for upper, lower in pairwise(slot_weights)):
        raise ValueError("slot_weights must not rise: list the most seen slot first")

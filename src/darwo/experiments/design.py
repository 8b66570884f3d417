"""A test's design: the control, the planned shares, and how to read its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from darwo.errors import InputError


@dataclass(frozen=True)
class Design:
    control: str | None = None
    experiment: str | None = None
    shares: Mapping[str, float] = field(default_factory=dict)
    cumulative: bool | None = None
    allowance: float | None = None
    """Overrides the setting `experiments.allowance`."""
    sequential: bool = False
    """Whether the results are checked daily, and not once."""
    first_as_control: bool = True
    """Whether arm 0, 1 or A may stand in where no arm is named as the control."""

    def __post_init__(self) -> None:
        if self.allowance is not None and not 1 <= self.allowance <= 100:
            raise InputError(f"--allowance is {self.allowance}. Give a factor from 1 to 100.")

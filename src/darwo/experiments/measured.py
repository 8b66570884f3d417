"""What every form of results is turned into, and the options that say how."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd


@dataclass(frozen=True)
class Design:
    """What the user knows of a test, and its results do not say."""

    control: str | None = None
    experiment: str | None = None
    shares: Mapping[str, float] = field(default_factory=dict)
    cumulative: bool | None = None
    first_as_control: bool = True
    """Whether arm 0, 1 or A may stand in where no arm is named as the control."""


class Measured(NamedTuple):
    lifts: pd.DataFrame
    """A row for each pair of arms and metric, with `lift`, `se`, `dof` and `basis`."""
    counts: pd.Series | None = None
    """How much traffic each arm of each experiment got. Its name says what was counted."""

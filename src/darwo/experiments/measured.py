"""What every form of results is turned into, and the options that say how."""

from typing import NamedTuple

import pandas as pd

from darwo.experiments.design import Design

__all__ = ["Design", "Measured"]


class Measured(NamedTuple):
    lifts: pd.DataFrame
    """A row for each pair of arms and metric, with `lift`, `se`, `dof` and `basis`."""
    counts: pd.Series | None = None
    """How much traffic each arm of each experiment got. Its name says what was counted."""

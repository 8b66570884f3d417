"""What the tuner is told, and what it answers. All lifts are in percent of the control."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from darwo.errors import InputError
from darwo.experiments.metrics import METRICS, REQUIRED_METRICS

MAX_LIFT = 1e6


def finite(value: Any, label: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{label} is {value!r}. Give a finite number.")
    return number


@dataclass(frozen=True)
class ArmResult:
    """One arm's measured lifts over the control, each with its standard error."""

    thresholds: Mapping[str, float]
    scale: float
    scale_se: float
    ctr: float
    ctr_se: float
    quality: float | None = None
    quality_se: float | None = None
    revenue: float | None = None
    revenue_se: float | None = None

    def __post_init__(self) -> None:
        for metric in METRICS:
            if metric in REQUIRED_METRICS or self.measured(metric) != (None, None):
                self._store(metric, lowest=-100)
                self._store(f"{metric}_se", lowest=0)

    def measured(self, metric: str) -> tuple[Any, Any]:
        """The lift and its standard error, both None if the metric was not measured."""
        return getattr(self, metric), getattr(self, f"{metric}_se")

    def _store(self, field: str, lowest: float) -> None:
        value = finite(getattr(self, field), field)
        if not lowest <= value <= MAX_LIFT:
            raise InputError(
                f"{field} is {value:g}. Give it in percent, from {lowest} to {MAX_LIFT:,.0f}."
            )
        object.__setattr__(self, field, value)


@dataclass(frozen=True)
class Estimate:
    """An expected lift and its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Forecast:
    """What to expect of some thresholds. The limits are the CTR tolerance and any guards."""

    thresholds: dict[str, float]
    lifts: dict[str, Estimate]
    chance_within_limits: float


@dataclass(frozen=True)
class Recommendation(Forecast):
    """The thresholds to ship, and whether another round is worth running first.

    `expected_gain` is what another round should add, in points of the lift that is maximised.
    """

    keep_control: bool
    stop: bool
    expected_gain: float | None
    advice: str

    @classmethod
    def of(
        cls, forecast: Forecast, objective: str, keep_control: bool, stop: bool, gain: float
    ) -> Self:
        ship = "keep the control" if keep_control else "ship these thresholds"
        action = f"Stop, and {ship}" if stop else f"Run another round, or else {ship}"
        points = "under 0.001" if gain < 0.001 else f"about {float(f'{gain:.2g}'):g}"
        advice = (
            f"{action}. One more round should add {'only ' if stop else ''}"
            f"{points} points of {objective} lift."
        )
        return cls(
            **vars(forecast),
            keep_control=keep_control,
            stop=stop,
            expected_gain=gain,
            advice=advice,
        )

    @classmethod
    def untested(cls, control: Forecast) -> Self:
        advice = "There are no results yet. Keep the control, and run a first round."
        return cls(
            **vars(control), keep_control=True, stop=False, expected_gain=None, advice=advice
        )

    @classmethod
    def flat(cls, control: Forecast, objective: str, measured: bool) -> Self:
        evidence = "The results show" if measured else "The log shows"
        advice = f"Stop, and keep the control. {evidence} no {objective} to gain within the limits."
        if objective == "scale":
            advice += " If the slots are always full, start a study that maximises revenue."
        return cls(**vars(control), keep_control=True, stop=True, expected_gain=0.0, advice=advice)

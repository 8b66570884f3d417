"""The thresholds under study: their checks, and their map onto the unit cube."""

import math
import shlex
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from darwo.errors import InputError
from darwo.training.afa.results import finite

Array = NDArray[np.float64]

MAX_THRESHOLDS = 5
STEPS = 1000  # suggestions are rounded to about one part in this many of their range
LEAST_GAP = 3 / STEPS
LOG_RATIO = 100
SINGLE_PRECISION = 2.0**-23
"""A value that has passed through a float32 is the same to within this share of it."""


class Space:
    """The search space. `origin` is the control's point in the unit cube."""

    def __init__(
        self, bounds: Mapping[str, tuple[float, float]] | None, control: Mapping[str, float] | None
    ) -> None:
        if not isinstance(bounds, Mapping) or not 1 <= len(bounds) <= MAX_THRESHOLDS:
            raise InputError(
                f"bounds must name 1 to {MAX_THRESHOLDS} thresholds, "
                "as in {'quality': (0.2, 0.6)}. Only a log can propose them."
            )
        self.bounds = {name: checked_range(name, pair) for name, pair in bounds.items()}
        self.names = tuple(self.bounds)
        try:
            values = self._numbers(control)
        except InputError as error:
            raise InputError(f"The control: {error}") from None
        if (name := self._first_outside(values)) is not None:
            raise InputError(
                f"The control: {name!r} is {values[name]}, outside its bounds of "
                f"{self.bounds[name][0]} to {self.bounds[name][1]}. Give bounds that hold it."
            )
        self.control = self._clipped(values)
        self._low, self._high = np.array(list(self.bounds.values())).T
        self.logarithmic = np.array(
            [_is_logarithmic(*self.bounds[name], self.control[name]) for name in self.names]
        )
        self._start = self._warp(self._low)
        self._span = self._warp(self._high) - self._start
        self.origin: Array = self.encode([self.control])[0]

    def check(self, thresholds: Mapping[str, float] | None) -> dict[str, float]:
        """A copy of the thresholds as floats within the bounds, and in their order."""
        values = self._numbers(thresholds)
        if (name := self._first_outside(values)) is not None:
            low, high = self.bounds[name]
            wider = min(low, values[name]), max(high, values[name])
            option = shlex.quote(f"{name}={wider[0]}:{wider[1]}")
            raise InputError(
                f"Threshold {name!r} is {values[name]}, outside its bounds of {low} to {high}. "
                "Correct the value, or widen the bounds with "
                f"`darwo tune widen --threshold {option}` (in Python, Tuner.widen)."
            )
        return self._clipped(values)

    def widened(self, bounds: Mapping[str, tuple[float, float]]) -> "Space":
        """With the smallest bounds that hold both the present ones and these."""
        if not isinstance(bounds, Mapping) or not bounds or bounds.keys() - self.names:
            raise InputError(f"The new bounds are {bounds!r}. Give some for {list(self.names)}.")
        ends = {name: (*self.bounds[name], *checked_range(name, bounds[name])) for name in bounds}
        return Space(self.bounds | {n: (min(e), max(e)) for n, e in ends.items()}, self.control)

    def encode(self, arms: Iterable[Mapping[str, float]]) -> Array:
        values = np.array([[arm[name] for name in self.names] for arm in arms])
        return (self._warp(values.reshape(-1, len(self.names))) - self._start) / self._span

    def values(self, points: Array) -> Array:
        """Points of the unit cube in the thresholds' own units."""
        values = self._start + points * self._span
        return np.exp(values, out=values, where=self.logarithmic)

    def decode(self, point: Array) -> dict[str, float]:
        """The thresholds at a point, rounded so that a person can type them."""
        values = self.values(point)
        step = np.where(self.logarithmic, values, self._span) / STEPS
        digits = np.ceil(-np.log10(step) - 1e-9)
        rounded = [round(value, int(n)) for value, n in zip(values.tolist(), digits, strict=True)]
        inside = np.clip(rounded, self._low, self._high)
        exact = np.where(point == self.origin, list(self.control.values()), inside)
        return dict(zip(self.names, exact.tolist(), strict=True))

    def _numbers(self, thresholds: Mapping[str, float] | None) -> dict[str, float]:
        if not isinstance(thresholds, Mapping) or set(thresholds) != set(self.names):
            raise InputError(
                f"The thresholds are {thresholds!r}. "
                f"Give a value for each of {list(self.names)}, and no others."
            )
        return {name: finite(thresholds[name], f"Threshold {name!r}") for name in self.names}

    def _first_outside(self, values: dict[str, float]) -> str | None:
        for name, (low, high) in self.bounds.items():
            slack = 1e-9 * (high - low)  # arithmetic on a bound can land a hair outside it
            if not low - slack <= values[name] <= high + slack:
                nearest = low if values[name] < low else high
                if not math.isclose(values[name], nearest, rel_tol=SINGLE_PRECISION):
                    return name
        return None

    def _clipped(self, values: dict[str, float]) -> dict[str, float]:
        return {name: float(np.clip(values[name], *self.bounds[name])) for name in self.names}

    def _warp(self, values: Array) -> Array:
        return np.log(values, out=values.astype(float), where=self.logarithmic)


def crowded(points: Array, taken: Array) -> NDArray[np.bool_]:
    """Which points are too close to a taken one to be worth an arm of their own."""
    gaps: Array = cdist(points, taken, "chebyshev").min(axis=1)
    return gaps < LEAST_GAP


def checked_range(name: str, pair: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = pair
    except (TypeError, ValueError):
        raise InputError(f"The bounds of {name!r} are {pair!r}. Give (low, high).") from None
    low, high = (finite(end, f"A bound of {name!r}") for end in (low, high))
    if not 0 < high - low < np.inf:
        raise InputError(f"The bounds of {name!r} are {low} and {high}. Give low, then high.")
    return low, high


def _is_logarithmic(low: float, high: float, control: float) -> bool:
    """Bounds that span decades are searched by ratio, if that puts the control more central."""
    if low <= 0 or high < LOG_RATIO * low:
        return False
    by_ratio = np.log(control / low) / np.log(high / low)
    return bool(abs(by_ratio - 0.5) < abs((control - low) / (high - low) - 0.5))

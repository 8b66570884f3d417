"""One metric's results as arrays, with the errors that they share."""

from collections.abc import Sequence

import numpy as np

from darwo.training.afa.results import ArmResult
from darwo.training.afa.space import Array, Space

SHARED_CONTROL = 0.5  # the share of an arm's variance that comes from a control group of its size
LEAST_ERROR = 1e-3  # of a typical lift: no curve could pass through results that claim to be exact


class Measurements:
    def __init__(self, metric: str, rounds: Sequence[Sequence[ArmResult]], space: Space) -> None:
        numbered = [(number, arm) for number, arms in enumerate(rounds) for arm in arms]
        kept = [(number, arm) for number, arm in numbered if getattr(arm, metric) is not None]
        self._rounds = np.array([number for number, _ in kept])
        self.points = space.encode(arm.thresholds for _, arm in kept)
        self.lifts, errors = np.transpose([arm.measured(metric) for _, arm in kept])
        self.errors = np.hypot(errors, max(LEAST_ERROR * np.median(np.abs(self.lifts)), 1e-9))
        self.typical_error = float(np.median(self.errors))
        self.size = float(self.root_mean_square(np.hypot(self.lifts, self.errors)))

    def root_mean_square(self, values: Array) -> Array:
        """Over the arms, weighted so that an unusually noisy one counts for little."""
        weights = np.maximum(self.errors, self.typical_error) ** -2
        return np.sqrt(np.average(np.square(values), axis=-1, weights=weights))

    def noise(self) -> Array:
        """The errors' covariance. The arms of a round share the error of its control group."""
        correlation = SHARED_CONTROL * np.equal.outer(self._rounds, self._rounds)
        # A small arm's error is mostly its own, as the control group is no smaller for it.
        shared = np.minimum(self.errors, self._least_error_of_round())
        covariance: Array = correlation * np.outer(shared, shared)
        np.fill_diagonal(covariance, self.errors**2)
        return covariance

    def _least_error_of_round(self) -> Array:
        return np.array([self.errors[self._rounds == number].min() for number in self._rounds])

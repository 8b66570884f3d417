"""The default acquisition: arms that teach the most about the best thresholds, for little harm."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from darwo.training.afa.measurements import SHARED_CONTROL
from darwo.training.afa.outlook import Outlook
from darwo.training.afa.space import Array, crowded
from darwo.training.afa.surrogate import Lifts

HARMFUL_OVERSHOOT = 0.25
# Against the lesson of the most telling arm, which counts 1:
HARM_COST = 1.35  # for an arm that is sure to be harmful
WORTH_BONUS = 0.5  # for one that would itself be the best to ship
RECKLESS = 0.6  # an arm this likely to be harmful does not count as the most telling
CONTENDERS = 64
ARMS_IN_A_ROUND = 3


class Planner:
    """Treats the worlds as jointly Gaussian, so that an arm's lesson has a closed form."""

    def __init__(self, outlook: Outlook, rng: np.random.Generator) -> None:
        self._outlook = outlook
        self._contenders = rng.choice(outlook.winners, CONTENDERS)
        self._outcomes_seed = rng.integers(2**32)
        # A new arm's standard errors. The floor keeps exact results from overflowing the algebra.
        self._errors = {
            m: max(outlook.surrogate.measured[m].typical_error, 1e-4 * outlook.lifts[m].std())
            for m in ("scale", *outlook.limits)
        }
        self._questions = self._net_gains()
        self._candidates = self._signals(outlook.lifts), self._harm(outlook.lifts)

    def acquisition(self, points: Array, pending: Array) -> Array:
        lifts, known = self._outlook.surrogate.lifts(points), self._known(pending)
        lessons = self._lessons(self._signals(lifts), known)
        most = self._most_telling(self._lessons(self._candidates[0], known))
        return _score(lessons / most, self._harm(lifts), self._outlook.worth(lifts).mean(axis=0))

    def next_arm(self, pending: Array) -> Array:
        points, (signals, harm) = self._outlook.points, self._candidates
        lessons = self._lessons(signals, self._known(pending))
        scores = _score(lessons / self._most_telling(lessons), harm, self._outlook.expected_worth)
        taken = crowded(points, np.vstack([points[0], pending]))  # the first is the control
        point: Array = points[np.argmax(np.where(taken, -np.inf, scores))]
        return point

    def round_gain(self) -> float:
        """The knowledge gradient of one more round, in points of scale lift."""
        outlook, arms = self._outlook, self._outlook.points[:0]
        for _ in range(ARMS_IN_A_ROUND):
            arms = np.vstack([arms, self.next_arm(arms)])
        options = np.r_[0, self._contenders, np.argsort(-outlook.expected_worth)[:CONTENDERS]]
        worth = outlook.worth(outlook.lifts)[:, options]
        shifts = self._known(arms) @ self._by_cause(worth)
        outcomes = np.random.default_rng(self._outcomes_seed).normal(size=(500, len(shifts)))
        now = worth.mean(axis=0)
        later = now + np.vstack([outcomes, -outcomes]) @ shifts
        return max(float(later.max(axis=1).mean() - now.max()), 0.0) * outlook.attainable

    def _net_gains(self) -> Array:
        """What is worth learning: at each contender, the scale gained net of each loss."""
        outlook = self._outlook
        lifts = {metric: values[:, self._contenders] for metric, values in outlook.lifts.items()}
        gain, yardsticks = lifts["scale"] / outlook.attainable, outlook.surrogate.yardsticks
        # Far from a limit, it does not matter how far.
        losses = [np.clip(lifts[m] / yardsticks[m], -2, 1) for m in outlook.limits]
        return self._by_cause(np.hstack([gain + loss for loss in losses]))

    def _by_cause(self, truths: Array) -> Array:
        """A truth varies with the world, and not with the control group's errors."""
        return np.pad(_deviations(truths), [(0, len(self._errors)), (0, 0)])

    def _signals(self, lifts: Lifts) -> Array:
        """What each point would measure, in units of its own noise: (points, metrics, causes).

        The causes are the worlds, and then the errors of the round's control group.
        """
        signals = [_deviations(lifts[metric]).T / error for metric, error in self._errors.items()]
        shared = np.tile(np.eye(len(signals)) * SHARED_CONTROL**0.5, (len(signals[0]), 1, 1))
        causes: Array = np.dstack([np.stack(signals, axis=1), shared])
        return causes / math.sqrt(1 - SHARED_CONTROL)

    def _known(self, pending: Array) -> Array:
        """The pending arms' signals, made independent and of unit variance once noise is added."""
        if not len(pending):
            return np.empty((0, len(self._questions)))
        signals = np.vstack(list(self._signals(self._outlook.surrogate.lifts(pending))))
        factor = np.linalg.cholesky(signals @ signals.T + np.eye(len(signals)))
        known: Array = solve_triangular(factor, signals, lower=True)
        return known

    def _lessons(self, signals: Array, known: Array) -> Array:
        """The variance of the questions that each point would remove, beyond what is known."""
        overlap = np.tensordot(signals, known.T, 1)
        variance = signals @ signals.mT - overlap @ overlap.mT + np.eye(signals.shape[1])
        covariance = np.tensordot(signals, self._questions, 1) - overlap @ (known @ self._questions)
        lessons: Array = (covariance * (np.linalg.inv(variance) @ covariance)).sum(axis=(1, 2))
        return lessons

    def _most_telling(self, lessons: Array) -> float:
        return float(lessons.max(where=self._candidates[1] < RECKLESS, initial=1e-12))

    def _harm(self, lifts: Lifts) -> Array:
        chance: Array = np.mean(self._outlook.overshoot(lifts) > HARMFUL_OVERSHOOT, axis=0)
        return chance


def _score(lesson: Array, harm: Array, worth: Array) -> Array:
    return np.minimum(lesson, 1) - HARM_COST * harm + WORTH_BONUS * worth


def _deviations(values: Array) -> Array:
    """Centred and scaled over the worlds, so that inner products are covariances."""
    deviations: Array = (values - values.mean(axis=0)) / len(values) ** 0.5
    return deviations

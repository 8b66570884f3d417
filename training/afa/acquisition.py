"""The default acquisition function: variance reduction at the likely optima, less the risk of harm.

The targets are the objective net of each loss, at optima drawn by Thompson sampling. Taking the
posterior as jointly Gaussian, an arm's measurement y reduces their summed variance by
trace(Cov(targets, y) Var(y)^-1 Cov(y, targets)). A batch is chosen greedily, each arm conditional
on the pending ones.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from darwo.training.afa.measurements import SHARED_CONTROL
from darwo.training.afa.space import Array, crowded
from darwo.training.afa.surrogate import SampledLifts
from darwo.training.afa.utility import Utility

HARMFUL_OVERSHOOT = 0.25
# Against the largest variance reduction of any candidate, which counts 1:
HARM_PENALTY = 1.35  # for an arm that is sure to be harmful
UTILITY_BONUS = 0.5  # for one that would itself be the best to ship
RECKLESS = 0.6  # an arm this likely to be harmful does not count as the largest
OPTIMA = 64
ARMS_IN_A_ROUND = 3


class VarianceReduction:
    """Holds each random quantity as loadings on independent unit factors.

    The factors are the posterior samples, then the errors of the round's control group. The inner
    product of two quantities' loadings is their covariance.
    """

    def __init__(self, utility: Utility, rng: np.random.Generator) -> None:
        self._utility, self._surrogate = utility, utility.surrogate
        self._optima = rng.choice(utility.maximisers, OPTIMA)
        self._outcomes_seed = rng.integers(2**32)
        # A new arm's standard errors. The floor keeps exact results from overflowing the algebra.
        self._errors = {
            m: max(self._surrogate.measured[m].typical_error, 1e-4 * utility.lifts[m].std())
            for m in (utility.objective, *self._surrogate.limits)
        }
        self._targets = self._net_gains()
        self._candidates = self._measurements(utility.lifts)
        self._candidates_harm = self._chance_of_harm(utility.lifts)

    def acquisition(self, points: Array, pending: Array) -> Array:
        lifts, given = self._surrogate.lifts(points), self._whitened(pending)
        reductions = self._reductions(self._measurements(lifts), given)
        shares = reductions / self._largest(self._reductions(self._candidates, given))
        return _score(shares, self._chance_of_harm(lifts), self._utility.of(lifts).mean(axis=0))

    def next_arm(self, pending: Array) -> Array:
        points = self._utility.points
        reductions = self._reductions(self._candidates, self._whitened(pending))
        shares = reductions / self._largest(reductions)
        scores = _score(shares, self._candidates_harm, self._utility.expected)
        taken = crowded(points, np.vstack([points[0], pending]))  # the first is the control
        point: Array = points[np.argmax(np.where(taken, -np.inf, scores))]
        return point

    def knowledge_gradient(self) -> float:
        """What one more round should add to the best expected utility, in points of lift."""
        utility, arms = self._utility, self._utility.points[:0]
        for _ in range(ARMS_IN_A_ROUND):
            arms = np.vstack([arms, self.next_arm(arms)])
        options = np.r_[0, self._optima, np.argsort(-utility.expected)[:OPTIMA]]
        sampled = utility.of(utility.lifts)[:, options]
        shifts = self._whitened(arms) @ self._loadings(sampled)
        outcomes = np.random.default_rng(self._outcomes_seed).normal(size=(500, len(shifts)))
        now = sampled.mean(axis=0)
        later = now + np.vstack([outcomes, -outcomes]) @ shifts
        return max(float(later.max(axis=1).mean() - now.max()), 0.0) * utility.attainable

    def _net_gains(self) -> Array:
        """The targets: at each sampled optimum, the objective's lift net of each loss."""
        utility, units = self._utility, self._surrogate.loss_units
        lifts = {metric: values[:, self._optima] for metric, values in utility.lifts.items()}
        gain = lifts[utility.objective] / utility.attainable
        # Far from a limit, it does not matter how far.
        losses = [np.clip(lifts[m] / units[m], -2, 1) for m in self._surrogate.limits]
        return self._loadings(np.hstack([gain + loss for loss in losses]))

    def _loadings(self, sampled: Array) -> Array:
        """Of true values, which do not depend on the control group's errors."""
        return np.pad(_deviations(sampled), [(0, len(self._errors)), (0, 0)])

    def _measurements(self, lifts: SampledLifts) -> Array:
        """Each point's measured lifts, in units of their own noise: (points, metrics, factors)."""
        signals = [_deviations(lifts[metric]).T / error for metric, error in self._errors.items()]
        shared = np.tile(np.eye(len(signals)) * SHARED_CONTROL**0.5, (len(signals[0]), 1, 1))
        loadings: Array = np.dstack([np.stack(signals, axis=1), shared])
        return loadings / math.sqrt(1 - SHARED_CONTROL)

    def _whitened(self, pending: Array) -> Array:
        """The pending arms' measurements, made independent and of unit variance, noise included."""
        if not len(pending):
            return np.empty((0, len(self._targets)))
        measured = np.vstack(list(self._measurements(self._surrogate.lifts(pending))))
        factor = np.linalg.cholesky(measured @ measured.T + np.eye(len(measured)))
        whitened: Array = solve_triangular(factor, measured, lower=True)
        return whitened

    def _reductions(self, measured: Array, given: Array) -> Array:
        """By how much each point's measurement reduces the targets' variance, given the others."""
        overlap = np.tensordot(measured, given.T, 1)
        variance = measured @ measured.mT - overlap @ overlap.mT + np.eye(measured.shape[1])
        covariance = np.tensordot(measured, self._targets, 1) - overlap @ (given @ self._targets)
        reductions: Array = (covariance * (np.linalg.inv(variance) @ covariance)).sum(axis=(1, 2))
        return reductions

    def _largest(self, reductions: Array) -> float:
        return float(reductions.max(where=self._candidates_harm < RECKLESS, initial=1e-12))

    def _chance_of_harm(self, lifts: SampledLifts) -> Array:
        chance: Array = np.mean(self._utility.overshoot(lifts) > HARMFUL_OVERSHOOT, axis=0)
        return chance


def _score(reduction: Array, harm: Array, utility: Array) -> Array:
    return np.minimum(reduction, 1) - HARM_PENALTY * harm + UTILITY_BONUS * utility


def _deviations(values: Array) -> Array:
    """Centred and scaled over the samples, so that inner products are covariances."""
    deviations: Array = (values - values.mean(axis=0)) / len(values) ** 0.5
    return deviations

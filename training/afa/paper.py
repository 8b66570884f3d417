"""The AFA paper's optimizer: one Gaussian process on a rewarded or penalised objective."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.stats import norm, qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from darwo.errors import InputError
from darwo.training.afa.results import ArmResult, finite
from darwo.training.afa.space import Array, Space, crowded

CANDIDATES = 2048


@dataclass(frozen=True)
class PaperMethod:
    """Maximises scale lift less a multiple of the size of the CTR lift (the paper's Eq 3 to 5).

    The multiple is `reward` within the tolerance, which is two-sided here, and `penalty` outside.
    """

    acquisition: Literal["pi", "ei"] = "pi"
    reward: float = 0.5
    penalty: float = 10.0

    def __post_init__(self) -> None:
        if self.acquisition not in ("pi", "ei"):
            raise InputError(f"acquisition is {self.acquisition!r}. Give 'pi' or 'ei'.")
        if not 0 <= finite(self.reward, "reward") <= finite(self.penalty, "penalty"):
            raise InputError(
                f"reward is {self.reward} and penalty is {self.penalty}. "
                "Give a reward of at least 0, and a penalty at least as large."
            )

    def objective(
        self, arm: ArmResult, limits: Mapping[str, float], maximize: str = "scale"
    ) -> tuple[float, float]:
        """The objective and its variance. A broken guard is penalised as CTR is."""
        weights = {"ctr": self.reward} | dict.fromkeys(broken_limits(arm, limits), self.penalty)
        lifts, errors = np.array([arm.measured(metric) for metric in weights]).T
        factors = np.array(list(weights.values()))
        gain, error = arm.measured(maximize)
        return gain - factors @ np.abs(lifts), error**2 + factors**2 @ errors**2

    def best(
        self, arms: Sequence[ArmResult], limits: Mapping[str, float], maximize: str = "scale"
    ) -> ArmResult | None:
        """The best arm of those measured within the limits, unless the control is better."""
        kept = [arm for arm in arms if not broken_limits(arm, limits)]
        best = max(kept, key=lambda arm: self.objective(arm, limits, maximize)[0], default=None)
        return best if best and self.objective(best, limits, maximize)[0] > 0 else None

    def improvement(self, mean: Array, sd: Array, best: float) -> Array:
        """The probability of improvement (Eq 10), or the expected improvement (Eq 9)."""
        z = (mean - best) / sd
        chance: Array = norm.cdf(z)
        return chance if self.acquisition == "pi" else sd * (z * chance + norm.pdf(z))


def broken_limits(arm: ArmResult, limits: Mapping[str, float]) -> list[str]:
    losses = {metric: -getattr(arm, metric) for metric in limits} | {"ctr": abs(arm.ctr)}
    return [metric for metric, limit in limits.items() if losses[metric] > limit]


class PaperOptimizer:
    def __init__(
        self,
        method: PaperMethod,
        space: Space,
        arms: Sequence[ArmResult],
        maximize: str,
        limits: Mapping[str, float],
        rng: np.random.Generator,
    ) -> None:
        self._method = method
        # The control is an observation too: by definition, its lifts are 0.
        self.points = space.encode([space.control, *(arm.thresholds for arm in arms)])
        scored = [(0.0, 0.0), *(method.objective(arm, limits, maximize) for arm in arms)]
        self.objectives, variances = np.array(scored).T
        self._centre, self._spread = self.objectives.mean(), self.objectives.std() or 1.0
        self._variances = variances / self._spread**2 + 1e-8
        self._candidates = qmc.Sobol(len(space.names), rng=rng).random(CANDIDATES)
        # The paper names only the white-noise kernel, which alone says nothing between arms.
        smooth = ConstantKernel(1.0, (0.1, 10)) * Matern(0.3, (0.05, 2), nu=2.5)
        kernel = smooth + WhiteKernel(1e-3, (1e-6, 1))
        self._process = GaussianProcessRegressor(kernel, alpha=self._variances)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._process.fit(self.points, (self.objectives - self._centre) / self._spread)

    def predict(self, points: Array) -> tuple[Array, Array]:
        mean, sd = self._process.predict(points, return_std=True)
        return self._centre + self._spread * mean, self._spread * sd

    def acquisition(self, points: Array, pending: Array) -> Array:
        """PI or EI, damped near the pending arms so that a round's arms differ."""
        value = self._method.improvement(*self.predict(points), self.objectives.max())
        if len(pending):
            value *= np.prod(1 - self._process.kernel_.k1.k2(points, pending), axis=1)
        return value

    def next_arm(self, pending: Array) -> Array:
        values = self.acquisition(self._candidates, pending)
        taken = crowded(self._candidates, np.vstack([self.points[0], pending]))
        point: Array = self._candidates[np.argmax(np.where(taken, -np.inf, values))]
        return point

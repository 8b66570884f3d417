"""Optuna's constrained Gaussian process sampler, behind the tuner's interface."""

import warnings
from types import SimpleNamespace

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from scipy.stats import qmc

from darwo import ArmResult

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


class OptunaTuner:
    """It is told the control, and starts from a Latin hypercube.

    It recommends Optuna's best trial: the most scale among the arms measured within the tolerance.
    """

    def __init__(self, bounds: dict, control: dict, max_ctr_loss: float, seed: int) -> None:
        self._hypercube, self._bounds = qmc.LatinHypercube(len(bounds), rng=seed), bounds
        self._space = {name: FloatDistribution(*pair) for name, pair in bounds.items()}
        self._tolerance = max_ctr_loss
        sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=0)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._study.enqueue_trial(control)
        self._running = [self._study.ask(self._space)]
        self.tell([ArmResult(control, 0, 0, 0, 0)])

    def ask(self, n: int) -> list[dict[str, float]]:
        if len(self._study.trials) == 1:
            for point in qmc.scale(
                self._hypercube.random(n), *np.transpose([*self._bounds.values()])
            ):
                self._study.enqueue_trial(dict(zip(self._bounds, point.tolist(), strict=True)))
        self._running = [self._study.ask(self._space) for _ in range(n)]
        return [trial.params for trial in self._running]

    def tell(self, results: list[ArmResult]) -> None:
        for trial, result in zip(self._running, results, strict=True):
            trial.set_constraint("ctr", -result.ctr - self._tolerance)
            self._study.tell(trial, result.scale)

    def recommend(self) -> SimpleNamespace:
        return SimpleNamespace(thresholds=self._study.best_trial.params)

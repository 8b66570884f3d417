"""The Optimizer: suggests thresholds for A/B rounds, and recommends the ones to ship."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from darwo.errors import InputError, TooLargeError
from darwo.training.afa.initializer import cautious_arms
from darwo.training.afa.outlook import Outlook
from darwo.training.afa.paper import PaperMethod, PaperOptimizer
from darwo.training.afa.results import ArmResult, Estimate, Forecast, Recommendation, finite
from darwo.training.afa.space import Space
from darwo.training.afa.surrogate import Surrogate

MAX_ASKED = 20
MAX_TOLD = 200


class Tuner:
    def __init__(
        self,
        bounds,
        control,
        max_ctr_loss,
        seed=0,
        *,
        max_quality_loss=None,
        max_revenue_loss=None,
        min_chance=0.7,
        method=None,
    ):
        self.space = Space(bounds, control)
        limits = {"ctr": max_ctr_loss, "quality": max_quality_loss, "revenue": max_revenue_loss}
        self.limits = {m: finite(v, f"max_{m}_loss") for m, v in limits.items() if v is not None}
        self.seed, self.min_chance, self.method = seed, min_chance, method
        self.rounds = ()
        self._outlook = None

    def outlook(self):
        if self._outlook is None:
            rng = np.random.default_rng(self.seed)
            surrogate = Surrogate(self.space, self.rounds, self.limits, rng)
            self._outlook = Outlook(surrogate, self.space.origin, self.limits, rng)
        return self._outlook

    def ask(self, n=1, pending=()):
        points = self.space.encode(map(self.space.check, pending))
        if not self.rounds:
            return [
                self.space.decode(p) for p in cautious_arms(self.space.origin, n + len(points))[-n:]
            ]
        for _ in range(n):
            points = np.vstack([points, self.outlook().next_arm(points)])
        return [self.space.decode(p) for p in points[-n:]]

    def tell(self, results):
        arms = tuple(replace(arm, thresholds=self.space.check(arm.thresholds)) for arm in results)
        if arms not in self.rounds:
            self.rounds += (arms,)
            self._outlook = None

    def predict(self, thresholds):
        thresholds = self.space.check(thresholds)
        lifts = self.outlook().surrogate.lifts(self.space.encode([thresholds]))
        estimates = {
            m: Estimate(float(v.mean()), *np.quantile(v, [0.025, 0.975]).tolist())
            for m, v in lifts.items()
        }
        return Forecast(thresholds, estimates, float(np.mean(self.outlook().overshoot(lifts) == 0)))

    def recommend(self):
        if not self.rounds:
            zero = dict.fromkeys(["scale", *self.limits], Estimate(0.0, 0.0, 0.0))
            return Recommendation(
                dict(self.space.control), zero, 1.0, True, False, None, "No results yet."
            )
        forecast = self.predict(self.space.decode(self.outlook().best(self.min_chance)))
        keep = forecast.thresholds == self.space.control
        return Recommendation(
            **vars(forecast),
            keep_control=keep,
            stop=False,
            expected_gain=0.0,
            advice="Run another round.",
        )

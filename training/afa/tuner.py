"""The Optimizer: suggests thresholds for A/B rounds, and recommends the ones to ship."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from darwo.errors import InputError, TooLargeError
from darwo.training.afa.initializer import cautious_arms, random_arms, without_nearest
from darwo.training.afa.outlook import Outlook
from darwo.training.afa.paper import PaperMethod, PaperOptimizer
from darwo.training.afa.planner import Planner
from darwo.training.afa.results import ArmResult, Estimate, Forecast, Recommendation, finite
from darwo.training.afa.space import Space
from darwo.training.afa.surrogate import Surrogate

MAX_ASKED = 20
MAX_TOLD = 100
# Another round is worth running if it should add more scale than both of these:
WORTHWHILE_SHARE = 0.015  # of the most that can be had
WORTHWHILE_ERRORS = 0.1  # standard errors of one arm's scale lift

Thresholds = Mapping[str, float]


class Tuner:
    """Finds the thresholds with the most scale whose CTR loss stays within `max_ctr_loss`.

    Lifts and losses are in percent of the control. `max_quality_loss` and `max_revenue_loss` add
    guards. A recommendation keeps all these limits with a chance of at least `min_chance`.
    `method` swaps the default optimizer for the paper's.

    Every answer depends only on the arguments, the seed and the rounds told, so a study can be
    rebuilt at any time by telling its rounds again.
    """

    def __init__(
        self,
        bounds: Mapping[str, tuple[float, float]],
        control: Thresholds,
        max_ctr_loss: float,
        seed: int = 0,
        *,
        max_quality_loss: float | None = None,
        max_revenue_loss: float | None = None,
        min_chance: float = 0.7,
        method: PaperMethod | None = None,
    ) -> None:
        self.space = Space(bounds, control)
        self.limits = _checked_limits(max_ctr_loss, max_quality_loss, max_revenue_loss)
        self.seed, self.min_chance, self.method = seed, finite(min_chance, "min_chance"), method
        if not isinstance(seed, Integral) or seed < 0:
            raise InputError(f"seed is {seed!r}. Give a whole number, 0 or more.")
        if not 0 <= self.min_chance < 1:
            raise InputError(f"min_chance is {min_chance}. Give a fraction below 1, such as 0.9.")
        if not isinstance(method, PaperMethod | None):
            raise InputError(f"method is {method!r}. Give a PaperMethod, or None for the default.")
        self.rounds: tuple[tuple[ArmResult, ...], ...] = ()
        self._outlook: Outlook | None = None

    def ask(self, n: int = 1, pending: Iterable[Thresholds] = ()) -> list[dict[str, float]]:
        """The next `n` arms. Asking again gives the same ones, until more results are told.

        The new arms complement those in `pending`, which are still running or already chosen.
        """
        if not isinstance(n, Integral) or not 1 <= n <= MAX_ASKED:
            raise InputError(f"{n!r} arms were asked for. Ask for 1 to {MAX_ASKED}.")
        points = self.space.encode(map(self.space.check, pending))
        if len(points) > MAX_TOLD:
            raise TooLargeError(f"{len(points)} arms are pending. Give at most {MAX_TOLD}.")
        if self.rounds:
            optimizer = self.optimizer()
            for _ in range(n):
                points = np.vstack([points, optimizer.next_arm(points)])
        elif self.method:
            first = random_arms(len(self.space.names), n + len(points), self._rng())
            points = without_nearest(first, points)
        else:
            points = without_nearest(cautious_arms(self.space.origin, n + len(points)), points)
        return [self.space.decode(point) for point in points[-n:]]

    def tell(self, results: Iterable[ArmResult]) -> None:
        """Records one round: any arms within the bounds, measured against one control group.

        A faulty round is refused whole, and a round that was told before changes nothing.
        """
        results = list(results) if isinstance(results, Iterable) else [results]
        if not results:
            raise InputError("The round has no results. Give an ArmResult for each of its arms.")
        arms = tuple(self._checked(arm, number) for number, arm in enumerate(results, 1))
        if any(_same_arms(arms, told) for told in self.rounds):
            return
        if len(arms) + sum(map(len, self.rounds)) > MAX_TOLD:
            raise TooLargeError(
                f"A study takes at most {MAX_TOLD} arms. "
                "Start a new one, with this one's recommendation as its control."
            )
        self.rounds += (arms,)
        self._outlook = None

    def predict(self, thresholds: Thresholds) -> Forecast:
        """The lifts to expect of any thresholds within the bounds, tried or not."""
        thresholds, outlook = self.space.check(thresholds), self.outlook()
        lifts = outlook.surrogate.lifts(self.space.encode([thresholds]))
        estimates = {
            metric: Estimate(float(draws.mean()), *np.quantile(draws, [0.025, 0.975]).tolist())
            for metric, draws in lifts.items()
        }
        return Forecast(thresholds, estimates, float(np.mean(outlook.overshoot(lifts) == 0)))

    def recommend(self) -> Recommendation:
        """The thresholds to ship now, which may be the control's, and whether to stop testing."""
        if not self.rounds:
            unchanged = dict.fromkeys(["scale", *self.limits], Estimate(0.0, 0.0, 0.0))
            control = Forecast(dict(self.space.control), unchanged, 1.0)
            return Recommendation.of(control, keep_control=True, stop=False, expected_gain=None)
        best, outlook = self._best(), self.outlook()
        gain = Planner(outlook, self._rng()).round_gain()
        error = outlook.surrogate.measured["scale"].typical_error
        stop = gain < max(WORTHWHILE_SHARE * outlook.attainable, WORTHWHILE_ERRORS * error)
        return Recommendation.of(best, best.thresholds == self.space.control, stop, gain)

    def outlook(self) -> Outlook:
        """The default model of the results so far. Forecasts come from it under either method."""
        if not self.rounds:
            raise InputError("There are no results yet. Tell the tuner a round first.")
        if self._outlook is None:
            rng = self._rng()
            surrogate = Surrogate(self.space, self.rounds, self.limits, rng)
            self._outlook = Outlook(surrogate, self.space.origin, self.limits, rng)
        return self._outlook

    def optimizer(self) -> Planner | PaperOptimizer:
        """What chooses the next arms."""
        if self.method is None:
            return Planner(self.outlook(), self._rng())
        return PaperOptimizer(self.method, self.space, self._arms(), self.limits, self._rng())

    def _best(self) -> Forecast:
        if self.method:
            arm = self.method.best(self._arms(), self.limits)
            return self.predict(arm.thresholds if arm else self.space.control)
        for point in self.outlook().shortlist(self.min_chance, self._rng()):
            forecast = self.predict(self.space.decode(point))
            if forecast.chance_within_limits >= self.min_chance:  # still, after rounding
                return forecast
        return self.predict(self.space.control)

    def _checked(self, arm: ArmResult, number: int) -> ArmResult:
        if not isinstance(arm, ArmResult):
            raise InputError(f"Arm {number}: {arm!r} is not a result. Give a darwo.ArmResult.")
        for metric in self.limits:
            if getattr(arm, metric) is None:
                raise InputError(
                    f"Arm {number}: {metric} is guarded, but has no result. "
                    f"Give {metric} and {metric}_se."
                )
        try:
            return replace(arm, thresholds=self.space.check(arm.thresholds))
        except InputError as error:
            raise InputError(f"Arm {number}: {error}") from None

    def _arms(self) -> list[ArmResult]:
        return [arm for arms in self.rounds for arm in arms]

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


def _same_arms(some: tuple[ArmResult, ...], others: tuple[ArmResult, ...]) -> bool:
    return len(some) == len(others) and all(some.count(arm) == others.count(arm) for arm in some)


def _checked_limits(ctr: float, quality: float | None, revenue: float | None) -> dict[str, float]:
    limits = {"ctr": finite(ctr, "max_ctr_loss")}
    if not 0 < limits["ctr"] <= 100:
        raise InputError(f"max_ctr_loss is {ctr}. Give a loss in percent, above 0 and up to 100.")
    for metric, loss in (("quality", quality), ("revenue", revenue)):
        if loss is not None:
            limits[metric] = finite(loss, f"max_{metric}_loss")
            if not 0 <= limits[metric] <= 100:
                raise InputError(f"max_{metric}_loss is {loss}. Give a loss in percent, 0 to 100.")
    return limits

"""The Optimizer: suggests thresholds for A/B rounds, and recommends the ones to ship."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, get_args

import numpy as np

from darwo.errors import InputError, TooLargeError
from darwo.registry.study import Objective, Replay
from darwo.training.afa.acquisition import VarianceReduction
from darwo.training.afa.initializer import (
    calibrating_arms,
    cautious_arms,
    random_arms,
    without_nearest,
)
from darwo.training.afa.log_prior import LogPrior
from darwo.training.afa.paper import PaperMethod, PaperOptimizer
from darwo.training.afa.results import ArmResult, Estimate, Forecast, Recommendation, finite
from darwo.training.afa.space import Array, Space
from darwo.training.afa.surrogate import Surrogate
from darwo.training.afa.utility import Utility

if TYPE_CHECKING:
    from darwo.project import Folder
    from darwo.tables.sources import Source

MAX_ASKED = 20
MAX_TOLD = 100
# Another round is worth running if it should add more lift than both of these:
WORTHWHILE_SHARE = 0.015  # of the most that can be had
WORTHWHILE_ERRORS = 0.1  # standard errors of one arm's lift
ASSUMED_ERROR = 0.25
"""An arm's standard error, in CTR tolerances, for planning a first round from a log."""

Thresholds = Mapping[str, float]
Bounds = Mapping[str, tuple[float, float]]


class Tuner:
    """Finds the thresholds with the most scale, or revenue, whose CTR loss stays within a limit.

    Lifts and losses are in percent of the control. Every answer depends only on the arguments and
    the rounds told, so a study can be rebuilt at any time by telling its rounds again.

    Args:
        bounds: `(low, high)` for each of one to five thresholds. With a log, any that are left
            out are proposed: see the `bounds` attribute.
        control: Each threshold's value today. With a log, the default is the champion's filter.
        max_ctr_loss: The CTR that may be lost.
        seed: Seeds the suggestions.
        max_quality_loss, max_revenue_loss: Further limits.
        maximize: "scale" (ads shown per query) or "revenue" (ad revenue per query).
        min_chance: The least chance of keeping every limit that a recommendation may have.
        method: The paper's optimizer, in place of the default.
        log: An impression log with `quality`, as a path or a DataFrame. Thresholds are replayed
            on it through the champion, or else today's ranking, to give the prior. Each must be
            named "quality" or after a marketplace.
        project: The folder with the champion, and the settings to read the log with.
        replay: Another tuner's `replay` attribute, in place of reading its log again.

    Raises:
        InputError: An argument or the log is faulty.
    """

    def __init__(
        self,
        bounds: Bounds | None = None,
        control: Thresholds | None = None,
        max_ctr_loss: float | None = None,
        seed: int = 0,
        *,
        max_quality_loss: float | None = None,
        max_revenue_loss: float | None = None,
        maximize: Objective = "scale",
        min_chance: float = 0.7,
        method: PaperMethod | None = None,
        log: "Source | None" = None,
        project: "Folder" = None,
        replay: Replay | None = None,
    ) -> None:
        self.limits = _checked_limits(max_ctr_loss, max_quality_loss, max_revenue_loss)
        self.seed, self.min_chance, self.method = seed, finite(min_chance, "min_chance"), method
        if not isinstance(seed, Integral) or seed < 0:
            raise InputError(f"seed is {seed!r}. Give a whole number, 0 or more.")
        if not 0 <= self.min_chance < 1:
            raise InputError(f"min_chance is {min_chance}. Give a fraction below 1, such as 0.9.")
        if not isinstance(method, PaperMethod | None):
            raise InputError(f"method is {method!r}. Give a PaperMethod, or None for the default.")
        if maximize not in get_args(Objective):
            raise InputError(f"maximize is {maximize!r}. Give 'scale' or 'revenue'.")
        if log is not None:
            from darwo.training.afa.log_start import start_from_log  # loads the ranking core

            bounds, control, replay = start_from_log(
                log, project, bounds, control, self.limits["ctr"], maximize
            )
        self.space: Space = Space(bounds, control)
        self.maximize: Objective = maximize
        self.replay: Replay | None = replay
        if replay is not None and replay.keys() != self.space.bounds.keys():
            raise InputError(
                f"replay is for {list(replay)}, which are not this tuner's thresholds."
            )
        self.rounds: tuple[tuple[ArmResult, ...], ...] = ()
        self._utility: Utility | None = None

    def __repr__(self) -> str:
        return (
            f"<Tuner of {self.bounds} for the most {self.maximize}, within losses of "
            f"{self.limits} percent. Rounds told: {len(self.rounds)}>"
        )

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """As given, proposed from the log, or widened."""
        return dict(self.space.bounds)

    def ask(self, n: int = 1, pending: Iterable[Thresholds] = ()) -> list[dict[str, float]]:
        """The next `n` arms. Asking again gives the same ones, until more results are told.

        The new arms complement those in `pending`, which are still running or already chosen.
        """
        if not isinstance(n, Integral) or not 1 <= n <= MAX_ASKED:
            raise InputError(f"{n!r} arms were asked for. Ask for 1 to {MAX_ASKED}.")
        points = self.space.encode(map(self.space.check, pending))
        if len(points) > MAX_TOLD:
            raise TooLargeError(f"{len(points)} arms are pending. Give at most {MAX_TOLD}.")
        total = len(points) + n
        if not self.rounds:
            points = np.vstack([points, without_nearest(self._first_arms(total), points)])
        optimizer = self.optimizer() if len(points) < total else None
        while optimizer and len(points) < total:
            points = np.vstack([points, optimizer.next_arm(points)])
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
        self._utility = None

    def widen(self, bounds: Bounds) -> None:
        """Stretches these thresholds' bounds to take in the given ones. All results are kept."""
        self.space, self._utility = self.space.widened(bounds), None

    def predict(self, thresholds: Thresholds) -> Forecast:
        """The lifts to expect of any thresholds within the bounds. Needs results or a log."""
        thresholds, utility = self.space.check(thresholds), self.utility()
        lifts = utility.surrogate.lifts(self.space.encode([thresholds]))
        estimates = {
            metric: Estimate(float(draws.mean()), *np.quantile(draws, [0.025, 0.975]).tolist())
            for metric, draws in lifts.items()
        }
        return Forecast(thresholds, estimates, float(np.mean(utility.overshoot(lifts) == 0)))

    def recommend(self) -> Recommendation:
        """The thresholds to ship now, which may be the control's, and whether to stop testing."""
        unchanged = dict.fromkeys(self._required(), Estimate(0.0, 0.0, 0.0))
        control = Forecast(dict(self.space.control), unchanged, 1.0)
        if self.is_flat():
            return Recommendation.flat(control, self.maximize, measured=bool(self.rounds))
        if not self.rounds:
            return Recommendation.untested(control)
        best, utility = self._best(), self.utility()
        gain = VarianceReduction(utility, self._rng()).knowledge_gradient()
        error = utility.surrogate.measured[self.maximize].typical_error
        stop = gain < max(WORTHWHILE_SHARE * utility.attainable, WORTHWHILE_ERRORS * error)
        keep_control = best.thresholds == self.space.control
        return Recommendation.of(best, self.maximize, keep_control, stop, gain)

    def is_flat(self) -> bool:
        """Whether the results, or else the log, show that no threshold has anything to gain."""
        return bool(self.rounds or self.replay) and self.utility().is_flat()

    def utility(self) -> Utility:
        """Under the default model of what is known. Forecasts come from it under either method."""
        if not self.rounds and not self.replay:
            raise InputError("There are no results yet. Tell the tuner a round first.")
        if self._utility is None:
            rng, log = (
                self._rng(),
                LogPrior(self.replay, self.space, self.limits["ctr"]) if self.replay else None,
            )
            rounds = self.rounds or self._empty_round()
            surrogate = Surrogate(self.space, rounds, self.maximize, self.limits, log, rng)
            self._utility = Utility(surrogate, rng)
        return self._utility

    def optimizer(self) -> VarianceReduction | PaperOptimizer:
        """What chooses the next arms."""
        if self.method is None:
            return VarianceReduction(self.utility(), self._rng())
        arms, rng = self._arms(), self._rng()
        return PaperOptimizer(self.method, self.space, arms, self.maximize, self.limits, rng)

    def _first_arms(self, count: int) -> Array:
        """With a log there may be fewer, and the acquisition function adds the rest."""
        if self.method:
            return random_arms(len(self.space.names), count, self._rng())
        if self.replay:
            return calibrating_arms(self.utility())[:count]
        return cautious_arms(self.space.origin, count)

    def _empty_round(self) -> Sequence[Sequence[ArmResult]]:
        """The control against itself, which says only how noisy a test is taken to be."""
        lifts = dict.fromkeys(self._required(), 0.0)
        errors = {f"{metric}_se": ASSUMED_ERROR * self.limits["ctr"] for metric in lifts}
        return [[ArmResult(self.space.control, **lifts, **errors)]]

    def _required(self) -> list[str]:
        return list(dict.fromkeys(["scale", *self.limits, self.maximize]))

    def _best(self) -> Forecast:
        if self.method:
            arm = self.method.best(self._arms(), self.limits, self.maximize)
            return self.predict(arm.thresholds if arm else self.space.control)
        for point in self.utility().shortlist(self.min_chance, self._rng()):
            forecast = self.predict(self.space.decode(point))
            if forecast.chance_within_limits >= self.min_chance:  # still, after rounding
                return forecast
        return self.predict(self.space.control)

    def _checked(self, arm: ArmResult, number: int) -> ArmResult:
        if not isinstance(arm, ArmResult):
            raise InputError(f"Arm {number}: {arm!r} is not a result. Give a darwo.ArmResult.")
        for metric in self._required():
            if getattr(arm, metric) is None:
                role = "maximised" if metric == self.maximize else "guarded"
                raise InputError(
                    f"Arm {number}: {metric} is {role}, but has no result. "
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


def _checked_limits(
    ctr: float | None, quality: float | None, revenue: float | None
) -> dict[str, float]:
    limits = {"ctr": finite(ctr, "max_ctr_loss")}
    if not 0 < limits["ctr"] <= 100:
        raise InputError(f"max_ctr_loss is {ctr}. Give a loss in percent, above 0 and up to 100.")
    for metric, loss in (("quality", quality), ("revenue", revenue)):
        if loss is not None:
            limits[metric] = finite(loss, f"max_{metric}_loss")
            if not 0 <= limits[metric] <= 100:
                raise InputError(f"max_{metric}_loss is {loss}. Give a loss in percent, 0 to 100.")
    return limits

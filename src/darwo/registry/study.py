"""An AFA study as plain data: its plan, and the arms that its records add up to."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from darwo.errors import InputError
from darwo.ranking.model import ALL_MARKETPLACES, Model
from darwo.settings.schema import Settings

CONTROL = "control"

Thresholds = dict[str, float]
Bounds = dict[str, tuple[float, float]]
Objective = Literal["scale", "revenue"]
Lifts = dict[str, float]
"""Lifts and standard errors in percent, named as the fields of `darwo.ArmResult`."""


class Plan(Struct, frozen=True, kw_only=True):
    """A study's settings. Only the bounds can change after it starts."""

    bounds: Bounds
    control: Thresholds
    max_ctr_loss: float
    max_quality_loss: float | None = None
    max_revenue_loss: float | None = None
    maximize: Objective = "scale"
    min_chance: float = 0.7
    method: Literal["default", "paper-pi", "paper-ei"] = "default"
    reward: float | None = None
    penalty: float | None = None
    seed: int = 0
    follows: str | None = None
    """The study whose recommendation became this one's control."""
    simulated: bool = False


class ReplayedLifts(Struct, frozen=True):
    """The lifts, in percent, that a log gives for rising `values` of one threshold."""

    values: list[float]
    scale: list[float]
    quality: list[float]
    revenue: list[float]
    ptr: list[float]
    """Of the mean ptr of the ads shown."""
    purchases_per_ad: list[float]
    """Unlike the mean ptr, this counts an ad in a lower slot for less."""


Replay = dict[str, ReplayedLifts]


class Asked(Struct, frozen=True, tag="asked"):
    arm: int
    round: int
    thresholds: Thresholds


class Told(Struct, frozen=True, tag="told"):
    """An arm's results. A later record for the same arm corrects this one."""

    arm: int
    lifts: Lifts
    forced: bool = False
    """Accepted in spite of a doubt, such as a sample ratio mismatch."""


class Dropped(Struct, frozen=True, tag="dropped"):
    arm: int


class Widened(Struct, frozen=True, tag="widened"):
    bounds: Bounds


Record = Asked | Told | Dropped | Widened


class Arm(Struct, frozen=True):
    name: str
    number: int
    round: int
    thresholds: Thresholds
    state: Literal["pending", "told", "dropped"] = "pending"
    lifts: Lifts = {}
    forced: bool = False
    corrections: int = 0


class TrafficSplit(Struct, frozen=True):
    """How traffic is divided, in equal shares, while arms are pending."""

    experiment: str
    """Changes with the set of arms, so a hash salted with it deals the users out afresh."""
    arms: dict[str, Thresholds]


@dataclass(frozen=True)
class Study:
    name: str
    run_id: str
    first_plan: Plan
    records: tuple[Record, ...] = ()
    replay: Replay | None = None
    """What the log said of each threshold, if the study started from one."""

    @property
    def plan(self) -> Plan:
        """With the bounds as they were last widened."""
        widened = [record.bounds for record in self.records if isinstance(record, Widened)]
        return replace(self.first_plan, bounds=widened[-1]) if widened else self.first_plan

    def after(self, records: Iterable[Record]) -> Self:
        return dataclasses.replace(self, records=(*self.records, *records))

    def arms(self, state: str | None = None) -> list[Arm]:
        """The arms in the order that they were asked for: all, or those in one state."""
        arms: dict[int, Arm] = {}
        for record in self.records:
            match record:
                case Asked(number, round_number, thresholds):
                    arms[number] = Arm(f"{self.name}-{number}", number, round_number, thresholds)
                case Told(number, lifts, forced):
                    arm = arms[number]
                    corrections = arm.corrections + bool(arm.lifts)
                    arms[number] = replace(
                        arm, state="told", lifts=lifts, forced=forced, corrections=corrections
                    )
                case Dropped(number):
                    arms[number] = replace(arms[number], state="dropped")
        return [arm for arm in arms.values() if state in (None, arm.state)]

    def rounds(self, state: str | None = None) -> dict[int, list[Arm]]:
        rounds: dict[int, list[Arm]] = {}
        for arm in self.arms(state):
            rounds.setdefault(arm.round, []).append(arm)
        return dict(sorted(rounds.items()))

    def check_servable(self, model: Model | None, settings: Settings) -> None:
        """Refuses thresholds that the service would ignore. Another platform may take any name."""
        seen = _marketplaces_of(model) if model else None
        if model and seen is not None and self.replay is None:  # a replay found each in its log
            named = (
                *model.quality_thresholds,
                *settings.quality_thresholds,
                *settings.currency_rates,
            )
            check_names(self.plan.bounds, (*seen, *named), "The champion's log")

    def split(self) -> TrafficSplit | None:
        """The control and the pending arms, or None when nothing is pending."""
        pending = self.arms("pending")
        if not pending:
            return None
        return TrafficSplit(
            f"{self.name}/{'+'.join(str(arm.number) for arm in pending)}",
            {CONTROL: self.plan.control} | {arm.name: arm.thresholds for arm in pending},
        )


def _marketplaces_of(model: Model) -> Iterable[str] | None:
    """Those of its training log. A model of format 1 names them only if it has a regressor."""
    if model.marketplaces is None and model.rule.regressor:
        return model.rule.regressor.levels.marketplace
    return model.marketplaces


def check_names(thresholds: Iterable[str], marketplaces: Iterable[str], source: str) -> None:
    """Refuses a threshold that would filter nothing, so that its arms would be an A/A test."""
    known = sorted({*marketplaces} - {"", ALL_MARKETPLACES})
    for name in thresholds:
        if name not in (ALL_MARKETPLACES, *known):
            others = f", or after one of {', '.join(map(repr, known[:20]))}" if known else ""
            raise InputError(
                f"{source} has no marketplace {name!r}, so a threshold of that name would filter "
                f"nothing. Name it {ALL_MARKETPLACES!r}{others}."
            )

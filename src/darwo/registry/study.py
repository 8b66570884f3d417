"""An AFA study as plain data: its plan, and the arms that its records add up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

CONTROL = "control"

Thresholds = dict[str, float]
Lifts = dict[str, float]
"""Lifts and standard errors in percent, named as the fields of `darwo.ArmResult`."""


class Plan(Struct, frozen=True, kw_only=True):
    """What a study is fixed to when it starts."""

    bounds: dict[str, tuple[float, float]]
    control: Thresholds
    max_ctr_loss: float
    max_quality_loss: float | None = None
    max_revenue_loss: float | None = None
    min_chance: float = 0.7
    method: Literal["default", "paper-pi", "paper-ei"] = "default"
    reward: float | None = None
    penalty: float | None = None
    seed: int = 0
    follows: str | None = None
    """The study whose recommendation became this one's control."""
    simulated: bool = False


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


Record = Asked | Told | Dropped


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
    plan: Plan
    records: tuple[Record, ...] = ()

    def after(self, records: Iterable[Record]) -> Self:
        return type(self)(self.name, self.run_id, self.plan, (*self.records, *records))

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

    def split(self) -> TrafficSplit | None:
        """The control and the pending arms, or None when nothing is pending."""
        pending = self.arms("pending")
        if not pending:
            return None
        return TrafficSplit(
            f"{self.name}/{'+'.join(str(arm.number) for arm in pending)}",
            {CONTROL: self.plan.control} | {arm.name: arm.thresholds for arm in pending},
        )

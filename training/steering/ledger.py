"""What a line of versions has served, against what today's ranking would have, by segment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct

from darwo.evaluation.lifts import group_sums
from darwo.evaluation.shown_ads import DAY
from darwo.ranking.impressions import Impressions
from darwo.ranking.measures import MEASURE_COUNT, Goal
from darwo.ranking.model import Floats, Ints, SegmentKey

_RESERVE = 0.0001
"""The share by which the totals are kept above the goal, as each shock is repaid only after it."""
_HORIZON = 7 * DAY
_LONGEST_SHARE = 0.5
"""Of the ledger's traffic. A debt weighs more in a young line's totals, so it is repaid sooner."""
_MOST_IN_A_STEP = 0.3


class Account(Struct, frozen=True):
    segment: SegmentKey | None
    """None for all the segments that share one set of prices."""
    served: list[float]
    today: list[float]


@dataclass(frozen=True)
class Ledger:
    """Totals have a row for each segment and one for all others, and a column for each measure."""

    segments: list[SegmentKey]
    served: Floats
    today: Floats

    @classmethod
    def of(cls, accounts: list[Account], segments: list[SegmentKey], sample: Impressions) -> Self:
        """A segment that is new takes its part of the shared account, by its traffic."""
        stored = {account.segment: [account.served, account.today] for account in accounts}
        rows, nothing = [*segments, None], [[0.0] * MEASURE_COUNT] * 2
        totals = np.array([stored.get(key, nothing) for key in rows])
        was_shared = np.array([key is None or key not in stored for key in rows])
        traffic = np.bincount(groups_of(sample, segments), sample.weights, len(rows))[was_shared]
        if traffic.any():
            totals[was_shared] = totals[-1] * (traffic / traffic.sum())[:, None, None]
        return cls(segments, totals[:, 0], totals[:, 1])

    @classmethod
    def summed(cls, segments: list[SegmentKey], group: Ints, served: Floats, today: Floats) -> Self:
        """From each impression's earnings."""
        return cls(
            segments, *(group_sums(one, group, len(segments) + 1) for one in (served, today))
        )

    @property
    def accounts(self) -> list[Account]:
        rows = zip([*self.segments, None], self.served.tolist(), self.today.tolist(), strict=True)
        return [Account(*row) for row in rows]

    @property
    def lifts(self) -> Floats:
        """As shares of today's totals."""
        return share_of(self.served - self.today, self.today)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.segments, self.served + other.served, self.today + other.today)

    def revalued(self, before: Self, after: Self, share: float) -> Self:
        """Under a new correction, from recent slates as the old and the new one value them.

        `share` is the part of the ledger's traffic that the new correction speaks for.
        """
        today = self.today * np.where(before.today > 0, share_of(after.today, before.today), 1)
        lifts = self.lifts + share * (after.lifts - before.lifts)
        return type(self)(self.segments, today * (1 + lifts), today)

    def owed(self, goal: Goal) -> Floats:
        """What each guarded measure lacks of its goal. A surplus is negative."""
        owed = np.zeros(self.today.shape)
        for measure, max_loss in goal.guards:
            due = self.today[:, measure.column] * (1 - max_loss / 100 + _RESERVE)
            owed[:, measure.column] = due - self.served[:, measure.column]
        return owed

    def instalment(self, goal: Goal, age: int, until_next: Floats) -> Floats:
        """What is owed, as a share of the traffic that is to repay it. `age` is in microseconds.

        Each further purchase costs more than the last, so a debt is spread over a week's traffic,
        however often steps are taken. `until_next` is today's totals between two steps.
        """
        horizon = self.today * min(_LONGEST_SHARE, _HORIZON / max(age, 1))
        return share_of(self.owed(goal), np.maximum(horizon, until_next / _MOST_IN_A_STEP))


def groups_of(impressions: Impressions, segments: list[SegmentKey]) -> Ints:
    """Each impression's row of a ledger with these segments."""
    segment, keys = impressions.segments
    row = {key: place for place, key in enumerate(segments)}
    return np.array([row.get(key, len(row)) for key in keys], np.int64)[segment]


def share_of(amount: Floats, whole: Floats) -> Floats:
    return np.divide(amount, whole, out=np.zeros(amount.shape), where=whole > 0)

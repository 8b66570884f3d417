"""Lifts by marketplace, as in the paper's Tables 1 and 2, and by category."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from darwo.evaluation.lifts import Change, earnings_lifts
from darwo.ranking.impressions import codes_of
from darwo.ranking.model import Floats

FEWEST_IMPRESSIONS = 30
"""A smaller segment's interval could not be trusted."""
_MOST_MARKETPLACES = 12
_LISTED_CATEGORIES = 5


class Segment(Struct):
    name: str | None
    """Empty where the log leaves it blank. None stands for all that are not listed."""
    impressions: int
    policies: dict[str, Change]


class Categories(Struct):
    count: int
    judged: int
    """How many have enough impressions."""
    gain_most: list[Segment]
    gain_least: list[Segment]
    lose_most_purchases: list[Segment]


class Segments:
    def __init__(self, names: pa.Array, current: Floats, earnings: Mapping[str, Floats]) -> None:
        """Takes each impression's segment, and its earnings today and under each policy."""
        self._codes, distinct = codes_of(names)
        self._names: list[str] = distinct.to_pylist()
        self._sizes = np.bincount(self._codes)
        self._current, self._earnings = current, earnings
        by_size = np.argsort(-self._sizes, kind="stable")
        self._judged = by_size[self._sizes[by_size] >= FEWEST_IMPRESSIONS]

    def largest(self) -> list[Segment]:
        """And the rest as one. Empty when the log names none."""
        if self._names == [""]:
            return []
        listed = self._judged[:_MOST_MARKETPLACES]
        rest = ~np.isin(self._codes, listed)
        pooled = [self._segment(None, rest)] if rest.sum() >= FEWEST_IMPRESSIONS else []
        return [*map(self._named, listed), *pooled]

    def extremes(self, policy: str) -> Categories | None:
        if self._names == [""]:
            return None
        ad_revenue, purchases = (self._lifts(self._earnings[policy], column) for column in (0, 1))
        by_gain = self._judged[np.argsort(-ad_revenue, kind="stable")]
        by_loss = self._judged[np.argsort(purchases, kind="stable")][: np.sum(purchases < 0)]
        lists = (by_gain, by_gain[_LISTED_CATEGORIES:][::-1], by_loss)
        gain_most, gain_least, lose_most = (
            [self._named(code) for code in codes[:_LISTED_CATEGORIES]] for codes in lists
        )
        return Categories(len(self._names), len(self._judged), gain_most, gain_least, lose_most)

    def _lifts(self, earned: Floats, column: int) -> Floats:
        after, before = (
            np.bincount(self._codes, side[:, column])[self._judged]
            for side in (earned, self._current)
        )
        return np.asarray((after - before) / np.where(before > 0, before, np.inf))

    def _named(self, code: int) -> Segment:
        return self._segment(self._names[code], self._codes == code)

    def _segment(self, name: str | None, within: NDArray[np.bool_]) -> Segment:
        changes = {
            policy: Change(*earnings_lifts(earned[within], self._current[within]))
            for policy, earned in self._earnings.items()
        }
        return Segment(name, int(within.sum()), changes)

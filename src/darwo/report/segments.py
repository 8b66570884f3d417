"""Lifts by marketplace, as in the paper's Tables 1 and 2, and by category."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from msgspec import Struct

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.judging import FEWEST_IN_SEGMENT
from darwo.evaluation.lifts import Change, group_sums
from darwo.ranking.impressions import codes_of
from darwo.ranking.measures import PURCHASES, Measure
from darwo.ranking.model import Ints

_MOST_MARKETPLACES = 12
_LISTED_CATEGORIES = 5


class LabelResult(Struct):
    """The impressions of one marketplace, or of one category."""

    name: str | None
    """Empty where the log leaves it blank. None stands for all that are not listed."""
    impressions: int
    policies: dict[str, Change]


class Categories(Struct):
    count: int
    judged: int
    """How many have enough impressions."""
    gain_most: list[LabelResult]
    gain_least: list[LabelResult]
    lose_most_purchases: list[LabelResult]


class Breakdown:
    def __init__(self, labels: pa.Array, baseline: Baseline, slates: Mapping[str, Ints]) -> None:
        """Takes each impression's label, and its slate under each policy."""
        self._codes, distinct = codes_of(labels)
        self._names: list[str] = distinct.to_pylist()
        self._sizes = np.bincount(self._codes, baseline.impressions.sizes > 0).astype(np.int64)
        self._baseline, self._slates = baseline, slates
        by_size = np.argsort(-self._sizes, kind="stable")
        self._judged = by_size[self._sizes[by_size] >= FEWEST_IN_SEGMENT]

    def largest(self) -> list[LabelResult]:
        """And the rest as one. Empty when the log names none."""
        if self._names == [""]:
            return []
        found = self._results(self._judged[:_MOST_MARKETPLACES].tolist())
        return [one for one in found if one.impressions >= FEWEST_IN_SEGMENT]

    def extremes(self, policy: str, objective: Measure) -> Categories | None:
        if self._names == [""]:
            return None
        after, before = (
            group_sums(earned, self._codes, len(self._names))[self._judged]
            for earned in (
                self._baseline.earnings_of(self._slates[policy]),
                self._baseline.earnings,
            )
        )
        lifts = (after - before) / np.where(before > 0, before, np.inf)
        gain, purchases = lifts[:, objective.column], lifts[:, PURCHASES.column]
        by_gain = self._judged[np.argsort(-gain, kind="stable")]
        by_loss = self._judged[np.argsort(purchases, kind="stable")][: np.sum(purchases < 0)]
        lists = [
            codes[:_LISTED_CATEGORIES].tolist()
            for codes in (by_gain, by_gain[_LISTED_CATEGORIES:][::-1], by_loss)
        ]
        listed = sorted({code for codes in lists for code in codes})
        found = dict(zip(listed, self._results(listed), strict=False))
        gain_most, gain_least, lose_most = ([found[code] for code in codes] for codes in lists)
        return Categories(len(self._names), len(self._judged), gain_most, gain_least, lose_most)

    def _results(self, listed: list[int]) -> list[LabelResult]:
        """For each of these labels, and then for all the others."""
        group = np.full(len(self._names), len(listed))
        group[listed] = np.arange(len(listed))
        names = [*(self._names[code] for code in listed), None]
        changes = {
            policy: self._baseline.changes(slates, group[self._codes], len(names))
            for policy, slates in self._slates.items()
        }
        sizes = np.bincount(group, self._sizes, len(names))
        return [
            LabelResult(name, int(sizes[at]), {policy: own[at] for policy, own in changes.items()})
            for at, name in enumerate(names)
        ]

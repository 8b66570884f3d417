"""A model, ready to decide one impression or many."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from darwo.ranking import decide as kernel
from darwo.ranking.batch import batch_of
from darwo.ranking.checks import check_ranges
from darwo.ranking.decision import SOURCES, Decision
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import ALL_MARKETPLACES, MAX_SLOTS, Floats, Ints, Model, SegmentKey
from darwo.ranking.regressor import INPUT_COUNT, Trees
from darwo.ranking.terms import TermsArray, known_labels, terms_of

OTHER = "(other)"
"""The label of every placement or marketplace that the model does not know."""
_NO_FEE_RATES, _NO_INPUTS = np.empty(0), np.empty((0, 0))


class Decider:
    """Safe to share between threads."""

    def __init__(self, model: Model, version: str = "") -> None:
        self.model, self.version = model, version
        regressor = model.rule.regressor
        self._categories = regressor.levels.category if regressor else {}
        self._placements, self._marketplaces = known_labels(model)
        self._terms: dict[SegmentKey, TermsArray] = {}
        self._compiled: tuple[Any, ...] = (
            np.array(model.rule.bonus_weights, np.float64),
            np.array(regressor.coefficients if regressor else [], np.float64),
            *Trees.of(regressor.forest if regressor else None),
        )

    def segment_labels(self, placement: str, marketplace: str) -> SegmentKey:
        """Bounded by what the model knows, whatever callers send."""
        return (
            placement if placement in self._placements or not placement else OTHER,
            marketplace if marketplace in self._marketplaces or not marketplace else OTHER,
        )

    def decide(self, *impression: Any, **named: Any) -> Decision:
        """Takes what `appraise` takes."""
        return self.appraise(*impression, **named)[0]

    def appraise(
        self,
        item_id: Sequence[str],
        price: Floats,
        ptr: Floats,
        ad_rate: Floats,
        fee_rate: Floats | None = None,
        quality: Floats | None = None,
        marketplace: str = "",
        category: str = "",
        placement: str = "",
        slots: int | None = None,
    ) -> tuple[Decision, list[float], list[int]]:
        """The decision; the MEASURES of its slate, then of today's; and its slate's rows.

        Takes contiguous float64 arrays of one length, and distinct ids.
        """
        columns = (price, ptr, ad_rate, _NO_FEE_RATES if fee_rate is None else fee_rate)
        thresholds, rows = self.model.quality_thresholds, None
        if thresholds and quality is not None:
            check_ranges(price, ptr, ad_rate, fee_rate)
            lowest = thresholds.get(marketplace, thresholds.get(ALL_MARKETPLACES, -math.inf))
            rows = np.flatnonzero(~(quality < lowest)).tolist()
        terms = self._terms.get((placement, marketplace))
        if terms is None:
            terms = self._terms_at(self.segment_labels(placement, marketplace))
        context = (terms, float(slots or MAX_SLOTS), self._categories.get(category, 0.0))
        answer = self._answer(columns, rows, *context)
        if answer[kernel.SOURCE] == kernel.INVALID:
            check_ranges(price, ptr, ad_rate, fee_rate)
        if answer[kernel.TIED]:
            rows = sorted(rows or range(len(item_id)), key=item_id.__getitem__)
            answer = self._answer(columns, rows, *context)
        slate = [int(row) for row in answer[kernel.SLATE :] if row >= 0]
        if rows:
            slate = [rows[row] for row in slate]
        decision = Decision(
            answer[kernel.WEIGHT],
            answer[kernel.BONUS],
            [item_id[row] for row in slate],
            answer[kernel.KL],
            answer[kernel.WITHIN_BUDGET] > 0,
            SOURCES[int(answer[kernel.SOURCE])],
            None,
            self.version,
        )
        return decision, answer[kernel.EARNINGS : kernel.SLATE], slate

    def decide_many(self, given: Impressions, slots: Ints | None = None) -> Decisions:
        """`slots` may hold each impression to fewer ads than its placement has."""
        impressions = given.filtered(self.model.quality_thresholds)
        answers = self._answers(impressions, slots)
        if (answers[:, kernel.SOURCE] == kernel.INVALID).any():
            check_ranges(given.price, given.ptr, given.ad_rate, given.fee_rate)
        tied = np.flatnonzero(answers[:, kernel.TIED])
        if len(tied) and not impressions.in_item_order:
            part = impressions.take(tied)
            again = self._answers(part.sorted_by_item(), None if slots is None else slots[tied])
            rows, slates = impressions.rows_of(tied)[part.item_order()], again[:, kernel.SLATE :]
            slates[:] = np.where(slates < 0, -1, rows[slates.astype(np.int64)])
            answers[tied, : again.shape[1]] = again
        return Decisions(impressions, answers, self.version)

    def regressor_inputs(self, impressions: Impressions, slots: Ints | None = None) -> Floats:
        """What the model's regressor is given for each impression, after any filter."""
        inputs = np.zeros((len(impressions), INPUT_COUNT))
        self._answers(impressions, slots, inputs)
        return inputs

    def _terms_at(self, key: SegmentKey) -> TermsArray:
        if key not in self._terms:
            self._terms[key] = terms_of(self.model, key)
        return self._terms[key]

    def _answer(
        self,
        columns: Sequence[Floats],
        rows: list[int] | None,
        terms: TermsArray,
        slots: float,
        category: float,
    ) -> list[float]:
        if rows is not None:
            taken = np.array(rows, np.int64)
            columns = [column[taken] if len(column) else column for column in columns]
        price, ptr, ad_rate, fee_rate = columns
        asked = np.array(((0.0, float(len(price)), 0.0, slots, category),))
        answers: list[list[float]] = kernel.decide(
            asked, price, ptr, ad_rate, fee_rate, terms, _NO_INPUTS, *self._compiled
        ).tolist()
        return answers[0]

    def _answers(
        self, impressions: Impressions, slots: Ints | None, inputs: Floats = _NO_INPUTS
    ) -> Floats:
        return kernel.decide(*batch_of(self.model, impressions, slots), inputs, *self._compiled)

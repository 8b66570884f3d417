"""A model, ready to decide one impression or many."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from darwo.ranking import decide as kernel
from darwo.ranking.checks import check_ranges
from darwo.ranking.choice import Terms
from darwo.ranking.decision import SOURCES, Decision
from darwo.ranking.model import ALL_MARKETPLACES, Floats, Levels, Model, Placement, Rule
from darwo.ranking.regressor import INPUT_COUNT, Trees, transformed_kl

if TYPE_CHECKING:
    from darwo.ranking.decisions import Decisions
    from darwo.ranking.impressions import Impressions

_NO_FEE_RATES, _NO_INPUTS = np.empty(0), np.empty((0, 0))


def _terms_of(placement: Placement, rule: Rule) -> Terms:
    def number(value: float | None) -> float:
        return math.nan if value is None else value

    return Terms(
        min_weight=placement.min_weight,
        max_weight=placement.max_weight,
        current_weight=placement.current_weight,
        fee_rate=placement.fee_rate,
        kl_budget=rule.kl_budget,
        purchase_price=rule.prices.purchase,
        organic_price=rule.prices.organic,
        fixed_weight=number(rule.fixed_weight),
        tolerance=number(rule.tolerance),
        purchase_floor=rule.purchase_floor,
    )


class Decider:
    """Safe to share between threads."""

    def __init__(self, model: Model, version: str = "") -> None:
        self.model, self.version = model, version
        rule, regressor = model.rule, model.rule.regressor
        self._levels = regressor.levels if regressor else Levels()
        budget = transformed_kl(np.array(rule.kl_budget))
        self._compiled: tuple[Any, ...] = (
            np.array([*_terms_of(model.placement, rule), budget, *rule.bonus_weights]),
            np.array(model.placement.slot_weights, np.float64),
            np.array(regressor.coefficients if regressor else [], np.float64),
            *Trees.of(regressor.forest if regressor else None),
        )

    def decide(
        self,
        item_id: Sequence[str],
        price: Floats,
        ptr: Floats,
        ad_rate: Floats,
        fee_rate: Floats | None = None,
        quality: Floats | None = None,
        marketplace: str = "",
        category: str = "",
    ) -> Decision:
        """Takes contiguous float64 arrays of one length, and distinct ids."""
        columns = (price, ptr, ad_rate, _NO_FEE_RATES if fee_rate is None else fee_rate)
        thresholds, rows = self.model.quality_thresholds, None
        if thresholds and quality is not None:
            check_ranges(price, ptr, ad_rate, fee_rate)
            lowest = thresholds.get(marketplace, thresholds.get(ALL_MARKETPLACES, -math.inf))
            rows = np.flatnonzero(~(quality < lowest)).tolist()
        answer = self._answer(columns, rows, marketplace, category)
        if answer[kernel.SOURCE] == kernel.INVALID:
            check_ranges(price, ptr, ad_rate, fee_rate)
        if answer[kernel.TIED]:
            rows = sorted(rows or range(len(item_id)), key=item_id.__getitem__)
            answer = self._answer(columns, rows, marketplace, category)
        slate = [int(row) for row in answer[kernel.SLATE :] if row >= 0]
        return Decision(
            answer[kernel.WEIGHT],
            answer[kernel.BONUS],
            [item_id[rows[row] if rows else row] for row in slate],
            answer[kernel.KL],
            answer[kernel.KL] <= self.model.rule.kl_budget,
            SOURCES[int(answer[kernel.SOURCE])],
            None,
            self.version,
        )

    def decide_many(self, given: "Impressions") -> "Decisions":
        from darwo.ranking.decisions import Decisions

        impressions = given.filtered(self.model.quality_thresholds)
        answers = self._answers(impressions)
        if (answers[:, kernel.SOURCE] == kernel.INVALID).any():
            check_ranges(given.price, given.ptr, given.ad_rate, given.fee_rate)
        tied = np.flatnonzero(answers[:, kernel.TIED])
        if len(tied) and not impressions.in_item_order:
            rows = impressions.rows_of(tied)[impressions.take(tied).item_order()]
            answers[tied] = self._answers(impressions.take(tied).sorted_by_item())
            slates = answers[tied, kernel.SLATE :].astype(np.int64)
            answers[tied, kernel.SLATE :] = np.where(slates < 0, -1, rows[slates])
        return Decisions(impressions, answers, self.model.rule.kl_budget, self.version)

    def regressor_inputs(self, impressions: "Impressions") -> Floats:
        """What the model's regressor is given for each impression, after any filter."""
        inputs = np.zeros((len(impressions), INPUT_COUNT))
        self._answers(impressions, inputs)
        return inputs

    def _answer(
        self, columns: Sequence[Floats], rows: list[int] | None, marketplace: str, category: str
    ) -> list[float]:
        if rows is not None:
            taken = np.array(rows, np.int64)
            columns = [column[taken] if len(column) else column for column in columns]
        asked = (
            0.0,
            float(len(columns[0])),
            self.model.placement.currency_rates.get(marketplace, 1.0),
            self._levels.marketplace.get(marketplace, 0.0),
            self._levels.category.get(category, 0.0),
        )
        price, ptr, ad_rate, fee_rate = columns
        answers: list[list[float]] = kernel.decide(
            np.array((asked,)), price, ptr, ad_rate, fee_rate, _NO_INPUTS, *self._compiled
        ).tolist()
        return answers[0]

    def _answers(self, impressions: "Impressions", inputs: Floats = _NO_INPUTS) -> Floats:
        asked = np.empty((len(impressions), kernel.CATEGORY + 1))
        asked[:, kernel.START] = impressions.offsets[:-1]
        asked[:, kernel.END] = impressions.offsets[1:]
        asked[:, kernel.EXCHANGE_RATE] = impressions.exchange_rates(self.model.placement)
        asked[:, [kernel.MARKETPLACE, kernel.CATEGORY]] = impressions.levels(self._levels)
        return kernel.decide(asked, *impressions.numbers, inputs, *self._compiled)

"""What every policy is fitted to: impressions, a placement and a goal."""

import os
from concurrent.futures import ThreadPoolExecutor
from decimal import ROUND_CEILING, Context
from functools import cached_property

import numpy as np

from darwo.errors import InputError
from darwo.ranking.decider import Decider
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Goal, Model, Placement, Rule, WeightOnly, usual_slot_weights
from darwo.ranking.slate_options import SlateOptions, slate_options
from darwo.settings.schema import Settings
from darwo.training.calibration.target import Target


def placement_of(settings: Settings) -> Placement:
    return Placement(
        slot_weights=tuple(settings.slot_weights or usual_slot_weights(settings.slots)),
        current_weight=settings.current_weight,
        min_weight=settings.min_weight,
        max_weight=settings.max_weight,
        fee_rate=settings.fee_rate,
        currency_rates=settings.currency_rates,
    )


class Problem:
    """Holds the impressions after the quality filter, and what policies share about them."""

    def __init__(self, impressions: Impressions, settings: Settings) -> None:
        if settings.quality_thresholds and impressions.quality is None:
            raise InputError(
                "The settings or the champion have a quality filter, but the log has no quality "
                "column. Add it, name it under [columns], or set quality_thresholds = {}."
            )
        self.settings, self.placement = settings, placement_of(settings)
        self.goal = Goal(settings.max_purchase_loss, settings.max_revenue_loss)
        self.impressions = impressions.filtered(settings.quality_thresholds)
        self.current = self.decide(Rule(0.0, fixed_weight=settings.current_weight))
        self.target = Target(self.goal, self.current.earnings.sum(axis=0))
        if self.target.current[0] == 0:
            raise InputError(
                "The current weight earns no ad revenue on this log, so there is nothing to "
                "improve on. Check price, ptr, ad_rate and any quality thresholds."
            )

    def model(self, rule: Rule) -> Model:
        """A bare model, for impressions that are already filtered."""
        return Model(
            policy="",
            placement=self.placement,
            goal=self.goal,
            rule=rule,
            weight_only=WeightOnly(self.placement.current_weight),
        )

    def decide(self, rule: Rule) -> Decisions:
        return Decider(self.model(rule)).decide_many(self.impressions)

    def totals(self, rule: Rule) -> Floats:
        """Ad revenue, purchases and organic revenue under the rule, computed on every core."""
        decider = Decider(self.model(rule))
        with ThreadPoolExecutor(len(self._parts)) as threads:
            parts = [decided.earnings for decided in threads.map(decider.decide_many, self._parts)]
        return np.asarray(np.concatenate(parts).sum(axis=0))

    @cached_property
    def slate_options(self) -> SlateOptions:
        return slate_options(self.impressions, self.placement)

    def current_kl(self, share: float) -> float:
        """The KL that this share of impressions keeps to under the current weight."""
        # With one candidate or none, KL is 0 whatever the weight, and says nothing of a budget.
        kl = self.current.kl[self.impressions.sizes > 1]
        return _rounded_up(np.quantile(kl, share)) if len(kl) else 0.0

    @cached_property
    def kl_budget(self) -> float:
        return self.current_kl(0.9) if self.settings.kl_budget is None else self.settings.kl_budget

    @cached_property
    def paper_kl_budget(self) -> float:
        """As set, or else the median KL over all weights."""
        if self.settings.kl_budget is not None:
            return self.settings.kl_budget
        widths = self.slate_options.end - self.slate_options.start
        return _rounded_up(
            np.quantile(self.slate_options.kl, 0.5, weights=widths, method="inverted_cdf")
        )

    @cached_property
    def _parts(self) -> list[Impressions]:
        count = len(self.impressions)
        size = max(2000, -(-count // (os.cpu_count() or 1)))
        return [self.impressions.part(slice(at, at + size)) for at in range(0, count, size)]


def _rounded_up(kl: np.floating) -> float:
    """To four digits, so that a budget as printed is the budget as used."""
    return float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(float(kl)))

"""What every policy is fitted to: impressions, today's ranking of them, and a goal."""

from decimal import ROUND_CEILING, Context
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from darwo.errors import InputError
from darwo.evaluation.baseline import Baseline
from darwo.evaluation.evidence import Evidence
from darwo.evaluation.lifts import group_sums
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.measures import AD_REVENUE, MEASURE_COUNT
from darwo.ranking.model import Floats, Mask, Model, Prices, Rule, SegmentKey, SegmentRule
from darwo.ranking.slate_options import SlateOptions, first_slot_earnings, slate_options
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking
from darwo.training.calibration.choices import Choices
from darwo.training.calibration.target import Target

FEWEST_TO_CALIBRATE = 100
"""Impressions. Smaller segments share one set of prices."""
MOST_SEGMENTS = 200


class Problem:
    """The goal holds in each group: every segment in `segments`, and last, all the others.

    `today` is the ranking to improve on, by default the one that the settings describe.
    """

    def __init__(
        self,
        impressions: Impressions,
        settings: Settings,
        today: Model | None = None,
        evidence: Evidence | None = None,
        segments: list[SegmentKey] | None = None,
    ) -> None:
        if settings.quality_thresholds and impressions.quality is None:
            raise InputError(
                "The settings or the champion have a quality filter, but the log has no quality "
                "column. Add it, name it as columns.quality, or set quality_thresholds = {}."
            )
        self.settings, self.goal = settings, settings.goal
        self.today = replace(today or assumed_ranking(settings), goal=self.goal)
        self.placement = self.today.placement
        self.baseline = Baseline(self.today, impressions, evidence)
        self.impressions = self.baseline.impressions
        if not self.baseline.earnings[:, AD_REVENUE.column].any():
            raise InputError(
                "Today's ranking earns no ad revenue on this log, so there is nothing to "
                "improve on. Check price, ptr, ad_rate and any quality thresholds."
            )

        segment, keys = self.impressions.segments
        shown = self.impressions.sizes > 0
        self.segments = self._large_segments() if segments is None else segments
        group_of = {key: group for group, key in enumerate(self.segments)}
        self.group = np.array([group_of.get(key, len(group_of)) for key in keys], np.int64)[segment]
        sizes, self.traffic = self.by_group(np.c_[shown, shown * self.impressions.weights]).T
        self.target = Target(self.goal, self.by_group(self.baseline.earnings), sizes)
        self.is_calibrated: Mask = np.ones(len(sizes), bool)
        self.is_calibrated[-1] = not self.segments or sizes[-1] >= FEWEST_TO_CALIBRATE

    def on(self, impressions: Impressions) -> "Problem":
        """The same problem on other impressions, such as the held-out ones."""
        return Problem(
            impressions, self.settings, self.today, self.baseline.evidence, self.segments
        )

    def model(self, rule: Rule, policy: str = "") -> Model:
        return replace(self.today, policy=policy, rule=rule)

    def decide(self, rule: Rule) -> Decisions:
        return self.baseline.decide(self.model(rule))

    def earnings(self, rule: Rule) -> Floats:
        """Each impression's, times its sample weight."""
        return np.asarray(self.decide(rule).earnings * self.impressions.weights[:, None])

    def by_group(self, values: Floats) -> Floats:
        return group_sums(values, self.group, len(self.segments) + 1)

    def meets_goal(self, rule: Rule) -> bool:
        return not self.missed_groups(rule)

    def missed_groups(self, rule: Rule) -> list[int]:
        """Those that are large enough to calibrate, and miss the goal on these impressions."""
        slack = self.target.slack(self.by_group(self.earnings(rule))).min(axis=1)
        return list(np.flatnonzero((slack < 0) & self.is_calibrated).tolist())

    @staticmethod
    def segment_rule(rule: Rule, key: SegmentKey) -> SegmentRule:
        own = rule.at(key)
        return SegmentRule(*key, own.prices, own.fixed_weight, own.tolerance, own.keeps_today)

    @cached_property
    def slate_options(self) -> SlateOptions:
        return slate_options(self.baseline.batch)

    @cached_property
    def first_slot_earnings(self) -> Floats:
        return first_slot_earnings(self.baseline.batch)

    def choices(self, rule: Rule) -> Choices:
        """The slates that some weight gives within the rule's budget."""
        options, today = self.slate_options, self.baseline.at_todays_weight
        weights = self.impressions.weights[:, None]
        if rule.purchase_floor:
            return self._sampled_choices(rule)
        least = np.full(len(weights), np.inf)
        np.minimum.at(least, options.impression, options.kl)
        budget = np.maximum(rule.kl_budget, today.kl if rule.allows_today else least)
        allowed = np.flatnonzero(options.kl <= budget[options.impression])
        impression = options.impression[allowed]
        choices = Choices.of(
            impression, self.group, options.earnings[allowed] * weights[impression]
        )
        return choices.with_slates(today.earnings * weights) if rule.allows_today else choices

    def current_kl(self, share: float) -> float:
        """The KL that this share of impressions keeps to under today's weight."""
        # With one candidate or none, KL is 0 whatever the weight, and says nothing of a budget.
        kl = self.baseline.at_todays_weight.kl[self.impressions.sizes > 1]
        return _rounded_up(np.quantile(kl, share)) if len(kl) else 0.0

    @cached_property
    def budget(self) -> Rule:
        """A rule with only the KL budget. One that the user set is hard, as in the paper."""
        if self.settings.kl_budget is None:
            return Rule(self.current_kl(0.9), allows_today=True)
        return Rule(self.settings.kl_budget)

    @cached_property
    def paper_kl_budget(self) -> float:
        """As set, or else the median KL over all weights."""
        if self.settings.kl_budget is not None:
            return self.settings.kl_budget
        options = self.slate_options
        widths = options.end - options.start
        return _rounded_up(np.quantile(options.kl, 0.5, weights=widths, method="inverted_cdf"))

    def _large_segments(self) -> list[SegmentKey]:
        segment, keys = self.impressions.segments
        if len(keys) == 1 or not self.settings.goal_by_segment:
            return []
        sizes = np.bincount(segment[self.impressions.sizes > 0], minlength=len(keys))
        by_size = sorted(zip((-sizes).tolist(), keys, strict=True))[:MOST_SEGMENTS]
        return [key for size, key in by_size if -size >= FEWEST_TO_CALIBRATE]

    def _sampled_choices(self, rule: Rule) -> Choices:
        """Under a purchase floor, few slates along the weight are allowed: ask the policy."""
        choices = Choices.of(np.empty(0, np.int64), self.group, np.empty((0, MEASURE_COUNT)))
        _, purchases, revenue, _ = self.target.today.sum(axis=0)
        for share_of_sale, organic in ((0, 0), (0, 1), (0.3, 0.3), (1, 0.7), (100, 1)):
            prices = Prices(float(share_of_sale * revenue / purchases), organic)
            choices = choices.with_slates(self.earnings(replace(rule, prices=prices, segments=())))
        return choices


def _rounded_up(kl: np.floating) -> float:
    """To four digits, so that a budget as printed is the budget as used."""
    return float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(float(kl)))

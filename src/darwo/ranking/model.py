"""All that a decision depends on, as plain data. It is stored as JSON.

Format 2 added fields whose defaults give format 1's decisions, so both decode into these types.
"""

import math
from typing import Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from darwo.ranking.measures import Goal as Goal
from darwo.ranking.measures import Prices as Prices

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
SegmentKey = tuple[str, str]
"""A placement and a marketplace."""

ALL_MARKETPLACES = "quality"
"""The name of the quality threshold for marketplaces without one of their own."""
MAX_CANDIDATES = 20_000
MAX_SLOTS = 100


class Placement(Struct, frozen=True):
    """The default ad strip, with the range of weights and the money that all strips share."""

    slot_weights: tuple[float, ...]
    current_weight: float
    min_weight: float
    max_weight: float
    fee_rate: float
    currency_rates: dict[str, float] = {}


class Strip(Struct, frozen=True):
    """How a named placement is ranked today."""

    slot_weights: tuple[float, ...]
    current_weight: float
    marketplace_weights: dict[str, float] = {}
    """The current weights of marketplaces that differ."""
    is_found: bool = False
    """Whether a log's positions showed it."""
    logged_ratios: dict[str, list[float]] = {}
    """Where no weight gives the ranker's slates: what those earned over the weight's, for each
    measure. By marketplace, with the empty name for any other."""

    def weight_in(self, marketplace: str) -> float:
        return self.marketplace_weights.get(marketplace, self.current_weight)


def usual_slot_weights(slots: int) -> tuple[float, ...]:
    return tuple(1 / math.log2(slot + 2) for slot in range(slots))


class Correction(Struct, frozen=True):
    """How real purchases differ from ptr: an ad sells `ptr * exp(coefficients @ basis)`.

    `ranking.correction` defines the basis.
    """

    knots: list[list[float]]
    coefficients: list[float]
    by_placement: dict[str, list[float]] = {}
    """Added to the first coefficients, which are the level and the slopes."""
    by_marketplace: dict[str, list[float]] = {}
    slot_factors: dict[str, list[float]] = {}
    """For each placement: how much more often each slot is seen than its slot weight says."""
    purchases: int = 0
    """How many it was fitted to."""
    run_id: str = ""


class Levels(Struct, frozen=True):
    """A number for each marketplace and category. One that training never saw counts 0."""

    marketplace: dict[str, float] = {}
    category: dict[str, float] = {}


class Forest(Struct, frozen=True):
    """Boosted trees, each padded to a full tree of `depth` and laid out level by level."""

    depth: int
    feature: list[int]
    threshold: list[float]
    leaf: list[float]


class Regressor(Struct, frozen=True):
    """Proposes a weight from the recall set: by the trees if there are any, else by OLS."""

    levels: Levels
    forest: Forest | None = None
    coefficients: list[float] = []


class SegmentRule(Struct, frozen=True):
    """The fields of a Rule that one placement in one marketplace has for itself."""

    placement: str
    marketplace: str
    prices: Prices = Prices()
    fixed_weight: float | None = None
    tolerance: float | None = None
    keeps_today: bool = False

    @property
    def key(self) -> SegmentKey:
        return self.placement, self.marketplace


class Rule(Struct, frozen=True):
    """How a policy picks. Every policy is a way to fill this in."""

    kl_budget: float
    prices: Prices = Prices()
    fixed_weight: float | None = None
    """Used as it is, with no search."""
    regressor: Regressor | None = None
    tolerance: float | None = None
    """The value, in money, that a proposal may be expected to miss. None checks only the budget."""
    bonus_weights: tuple[float, ...] = ()
    """The weights at which to sweep the bonus as well."""
    purchase_floor: float = 0.0
    keeps_today: bool = False
    """Answer with today's weight, whatever the other fields say."""
    allows_today: bool = False
    """An impression's budget rises to the KL of today's slate, where that is larger."""
    segments: tuple[SegmentRule, ...] = ()
    """Any other segment follows the fields above."""

    def at(self, key: SegmentKey | None) -> "SegmentRule | Rule":
        return next((own for own in self.segments if own.key == key), self)


class PredictorSegment(Struct, frozen=True):
    placement: str
    marketplace: str
    prices: Prices | None
    offsets: list[float]
    """Added to the predictions."""


class Predictor(Struct, frozen=True):
    """A linear model of what each weight of the ladder would earn."""

    centre: list[float]
    spread: list[float]
    coefficients: list[list[float]]
    prices: Prices | None
    """None where it gains nothing, and the fixed weight answers."""
    hurdle: float
    """The share of its value by which a weight must be predicted to beat the current one."""
    segments: tuple[PredictorSegment, ...] = ()


class WeightOnly(Struct, frozen=True):
    """How to pick a weight without seeing the candidates."""

    fixed_weight: float | None
    """The answer when nothing is known. None is today's weight."""
    predictors: dict[str, Predictor] = {}
    """By what is known: `features`, `seed` or `category`."""
    history_set: str = ""
    """Names the histories in the online store that the predictors were fitted with."""
    history_placement: Placement | None = None
    segments: tuple[SegmentRule, ...] = ()
    """Those with a fixed weight of their own."""


class Model(Struct, frozen=True, kw_only=True):
    format_version: Literal[1, 2] = 2
    policy: str
    placement: Placement
    goal: Goal
    rule: Rule
    weight_only: WeightOnly = field(name="blind")
    quality_thresholds: dict[str, float] = {}
    strips: dict[str, Strip] = {}
    """By placement. Any other has the default one's slots and weight."""
    correction: Correction | None = None
    marketplaces: tuple[str, ...] | None = None
    """All that its training log named. Format 1 does not say."""

    @classmethod
    def of_today(cls, placement: Placement) -> "Model":
        """Today's ranking, where all that is known of it is one placement."""
        rule, weight_only = Rule(0.0, keeps_today=True, allows_today=True), WeightOnly(None)
        return cls(
            policy="today", placement=placement, goal=Goal(), rule=rule, weight_only=weight_only
        )

    def todays_ranking(self) -> "Model":
        """The baseline: today's weight and slots in each segment, under this model's filter."""
        today = self.of_today(self.placement)
        rule = replace(
            today.rule,
            segments=tuple(SegmentRule(*own.key, keeps_today=True) for own in self.rule.segments),
        )
        return replace(self, policy=today.policy, rule=rule, weight_only=today.weight_only)

    def strip(self, placement: str) -> Strip:
        default = self.placement
        return self.strips.get(placement) or Strip(default.slot_weights, default.current_weight)

    @property
    def history_placement(self) -> Placement:
        """The placement under which histories are measured, whichever one showed the ads."""
        return self.weight_only.history_placement or self.placement

"""All that a decision depends on, as plain data. It is stored as JSON."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

ALL_MARKETPLACES = "quality"
"""The name of the quality threshold for marketplaces without one of their own."""
MAX_CANDIDATES = 20_000


class Placement(Struct, frozen=True):
    """The ad strip, and how its money is counted."""

    slot_weights: tuple[float, ...]
    current_weight: float
    min_weight: float
    max_weight: float
    fee_rate: float
    currency_rates: dict[str, float] = {}


def usual_slot_weights(slots: int) -> tuple[float, ...]:
    return tuple(1 / math.log2(slot + 2) for slot in range(slots))


class Goal(Struct, frozen=True):
    """The percentages that may be given up, against the current weight, for ad revenue."""

    max_purchase_loss: float = 0.0
    max_revenue_loss: float = 0.0


class Prices(Struct, frozen=True):
    """A slate's value is ad revenue + purchase * purchases + organic * organic revenue."""

    purchase: float = 0.0
    organic: float = 0.0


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


class Predictor(Struct, frozen=True):
    """A linear model of what each weight of the ladder would earn."""

    centre: list[float]
    spread: list[float]
    coefficients: list[list[float]]
    prices: Prices
    hurdle: float
    """The share of its value by which a weight must be predicted to beat the current one."""


class WeightOnly(Struct, frozen=True):
    """How to pick a weight without seeing the candidates."""

    fixed_weight: float
    predictors: dict[str, Predictor] = {}
    """By what is known: `features`, `seed` or `category`."""
    history_set: str = ""
    """Names the histories in the online store that the predictors were fitted with."""


class Model(Struct, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    policy: str
    placement: Placement
    goal: Goal
    rule: Rule
    weight_only: WeightOnly = field(name="blind")
    quality_thresholds: dict[str, float] = {}

    @property
    def history_placement(self) -> Placement:
        """The placement under which histories are measured, whichever one showed the ads."""
        return self.placement

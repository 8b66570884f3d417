"""Every setting, with its default and its bounds."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from darwo.settings.features import FeatureSettings
from darwo.settings.reading import ReadingSettings
from darwo.settings.section import Section
from darwo.settings.serving import ServingSettings

Percent = Annotated[float, Field(ge=0, lt=100)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]


class Settings(Section):
    model_name: str = Field(default="darwo", min_length=1)
    """The registered model's name in MLflow."""
    embedded: bool = False
    """Use the project's own stores, whatever MLFLOW_TRACKING_URI and feature_store.yaml say."""
    policy: str = "learned"
    """The policy that `train` fits."""

    slots: int = Field(default=6, ge=1, le=100)
    """K, the number of ads shown."""
    slot_weights: list[PositiveFloat] | None = Field(
        default=None, examples=[[1, 0.6, 0.5, 0.4, 0.3, 0.3]]
    )
    """How often each slot is seen, from `darwo slots`. Unset: 1 / log2(slot + 1)."""
    current_weight: Weight = 0.25
    """The ad revenue weight in production today. Every lift is measured against it."""
    min_weight: Weight = 0.0
    """The lowest weight that a policy may pick."""
    max_weight: Weight = 7.0
    """The highest weight that a policy may pick."""
    fee_rate: Fraction = 0.13
    """The selling fee as a fraction of price, for candidates without a fee_rate of their own."""

    max_purchase_loss: Percent = 0.0
    """The percentage of purchases that may be given up for ad revenue."""
    max_revenue_loss: Percent = 0.0
    """The percentage of total revenue that may be given up for ad revenue."""
    kl_budget: float | None = Field(default=None, ge=0, examples=[0.1])
    """The most KL that a slate may have. Unset: taken from the log."""
    purchase_floor: Fraction = 0.0
    """For the bonus policy: the least share of the best expected purchases that a slate keeps."""

    holdout_share: float = Field(default=0.3, gt=0, lt=1)
    """The latest share of the log, which judges a model and never trains it."""
    purchase_margin: Percent = 1.0
    """The gate: how many points under the goal the 95% lower bound of purchases may be."""
    revenue_margin: Percent = 0.5
    """The gate: how many points under the goal the 95% lower bound of total revenue may be."""

    columns: dict[str, str] = Field(default={}, examples=[{"ptr": "p_sale", "item_id": "listing"}])
    """Your files' column names, where they differ from darwo's."""
    currency_rates: dict[str, PositiveFloat] = Field(
        default={}, examples=[{"UK": 1.27, "JP": 0.0067}]
    )
    """What one unit of a marketplace's currency is worth. Marketplaces not listed count 1."""
    quality_thresholds: dict[str, float] = Field(default={}, examples=[{"quality": 0.4, "UK": 0.5}])
    """Candidates of lower quality are dropped. `quality` covers marketplaces not listed.
    Unset: the champion's."""

    reading: ReadingSettings = ReadingSettings()
    features: FeatureSettings = FeatureSettings()
    serving: ServingSettings = ServingSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.min_weight < self.max_weight:
            raise ValueError("min_weight must be below max_weight")
        if not self.min_weight <= self.current_weight <= self.max_weight:
            raise ValueError("current_weight must lie between min_weight and max_weight")
        if self.slot_weights is not None:
            if len(self.slot_weights) != self.slots:
                raise ValueError(f"slot_weights needs one value for each of {self.slots} slots")
            if any(lower > upper for upper, lower in pairwise(self.slot_weights)):
                raise ValueError("slot_weights must not rise: list the most seen slot first")
        return self

"""Every setting, with its default and its bounds."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from darwo.ranking.measures import Goal, Objective
from darwo.settings.experiments import ExperimentSettings
from darwo.settings.features import FeatureSettings
from darwo.settings.placements import PlacementSettings, Slots, Weight, check_slot_weights
from darwo.settings.reading import ReadingSettings
from darwo.settings.section import Section
from darwo.settings.serving import ServingSettings

Percent = Annotated[float, Field(ge=0, lt=100)]
Fraction = Annotated[float, Field(ge=0, le=1)]
# TOML has no null, and a retraining keeps the champion's value unless it is told otherwise.
_OR_UNSET = BeforeValidator(lambda value: None if value == "unset" else value)


class Settings(Section):
    model_name: str = Field(default="darwo", min_length=1)
    """The registered model's name in MLflow."""
    experiment_name: str | None = Field(default=None, min_length=1, examples=["/Shared/darwo"])
    """The MLflow experiment for darwo's runs. Unset: model_name."""
    embedded: bool = False
    """Use the project's own stores, whatever MLFLOW_TRACKING_URI and feature_store.yaml say."""
    policy: str = "learned"
    """The policy that `train` fits. Unset: the champion's, as is the rest of the goal."""

    slots: Slots = 6
    """K, the number of ads shown. Unset: as the log's positions show."""
    slot_weights: list[PositiveFloat] | None = Field(
        default=None, examples=[[1, 0.6, 0.5, 0.4, 0.3, 0.3]]
    )
    """How often each slot is seen, from `darwo slots`. Unset: 1 / log2(slot + 1)."""
    current_weight: Weight = 0.25
    """The ad revenue weight in production today. Unset: as the log's positions show."""
    min_weight: Weight = 0.0
    """The lowest weight that a policy may pick."""
    max_weight: Weight = 7.0
    """The highest weight that a policy may pick."""
    fee_rate: Fraction = 0.13
    """The selling fee as a fraction of price, for candidates without a fee_rate of their own."""

    maximize: Objective = "ad_revenue"
    """The objective: ad_revenue or total_revenue."""
    max_purchase_loss: Percent = 0.0
    """The percentage of purchases that may be given up for ad revenue."""
    max_revenue_loss: Percent = 0.0
    """The percentage of total revenue that may be given up for ad revenue."""
    max_gmv_loss: Annotated[Percent | None, _OR_UNSET] = Field(default=None, examples=[2])
    """The percentage of GMV that may be given up. "unset": any."""
    goal_by_segment: bool = True
    """Keep the goal in each placement of each marketplace, rather than only overall."""
    correct_ptr: bool = True
    """Value slates by what the log's purchases say of ptr, where it has any."""
    kl_budget: Annotated[NonNegativeFloat | None, _OR_UNSET] = Field(default=None, examples=[0.1])
    """The most KL that a slate may have. "unset": from the log, and today's slate is allowed."""
    purchase_floor: Fraction = 0.0
    """For the bonus policy: the least share of the best expected purchases that a slate keeps."""

    holdout_share: float = Field(default=0.3, gt=0, lt=1)
    """The latest share of the log, which judges a model and never trains it."""
    purchase_margin: Percent = 1.0
    """The gate: how many points under the goal the 95% lower bound of purchases may be."""
    revenue_margin: Percent = 0.5
    """The gate: the same for total revenue and GMV."""

    placements: dict[str, PlacementSettings] = Field(
        default={}, examples=[{"search": {"slots": 3, "current_weight": 0.6}}]
    )
    """A placement's slots, slot_weights and current_weight, in place of what the log shows."""
    columns: dict[str, str] = Field(default={}, examples=[{"ptr": "p_sale", "item_id": "listing"}])
    """Your files' column names, where they differ from darwo's."""
    currency: str | None = Field(default=None, min_length=1, max_length=12, examples=["USD"])
    """What amounts of money are in, after any currency_rates. It only labels them."""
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
    experiments: ExperimentSettings = ExperimentSettings()

    @property
    def goal(self) -> Goal:
        return Goal(**{name: getattr(self, name) for name in Goal.__struct_fields__})

    def placement(self, name: str) -> PlacementSettings:
        """Its own settings. Those at the top are the own settings of ads with no placement."""
        if name or name in self.placements:
            return self.placements.get(name, PlacementSettings())
        own = self.model_fields_set & set(PlacementSettings.model_fields)
        return PlacementSettings(**{field: getattr(self, field) for field in own})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.min_weight < self.max_weight:
            raise ValueError("min_weight must be below max_weight")
        own = (placement.current_weight for placement in self.placements.values())
        for weight in (self.current_weight, *own):
            if weight is not None and not self.min_weight <= weight <= self.max_weight:
                raise ValueError("current_weight must lie between min_weight and max_weight")
        if self.slot_weights is not None:
            check_slot_weights(self.slot_weights, self.slots)
        return self

"""Settings for the feature store."""

from pydantic import Field

from darwo.settings.section import Section


class FeatureSettings(Section):
    """The history of each seed item and category, which /weight reads from Feast."""

    half_life_days: float = Field(default=14.0, gt=0)
    """An impression this much older than another counts half as much in a history."""
    ttl_days: float = Field(default=90.0, gt=0, le=36_500)
    """A history with no impression for this long has expired, and is not used."""
    max_online_keys: int = Field(default=250_000, ge=1)
    """The most seed items that a training materialises, busiest first."""
    feast_project: str | None = Field(default=None, pattern=r"^[A-Za-z0-9]\w*$", examples=["darwo"])
    """The Feast project for darwo's views. Unset: yours, followed by `_darwo`."""
    on_demand_view: bool = False
    """Put the recall-set view in your own registry too. Feast up to 0.65 then needs darwo."""
    rollback_depth: int = Field(default=5, ge=1, le=100)
    """How many earlier champions' trainings keep their histories, for a complete rollback."""

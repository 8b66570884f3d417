"""Settings for the service."""

from typing import Self

from pydantic import Field, model_validator

from darwo.settings.section import Section


class ServingSettings(Section):
    """Settings for the service, read when it starts."""

    workers: int = Field(default=1, ge=1, le=256)
    """The number of worker processes. Each can keep one core busy."""

    challenger_share: float = Field(default=0.0, ge=0, le=1)
    """The share of units on which to test each challenger that passes the gate."""
    study: str | None = Field(default=None, min_length=1, examples=["filter"])
    """The study whose control and pending arms share the traffic."""
    study_share: float = Field(default=1.0, gt=0, le=1)
    """The share of units that take part in the study."""

    decision_log: str | None = Field(default=None, min_length=1, examples=["decisions"])
    """The folder in which to log each decision. Unset: no log."""
    decision_log_sample: float = Field(default=1.0, gt=0, le=1)
    """The share of units that are logged. Each row's sample_weight is its inverse."""
    push_features: bool = False
    """Whether reranked impressions refresh the online features that /weight reads."""
    flush_seconds: float = Field(default=10.0, ge=0.1)
    """How often the decision log gets a file and the online store a push."""

    feature_cache_seconds: float = Field(default=2.0, ge=0)
    """How long a worker remembers what it read from the online store."""
    feature_timeout_seconds: float = Field(default=0.06, gt=0)
    """How long /weight waits for the online store before it answers without it."""
    max_in_flight: int = Field(default=256, ge=1)
    """The most requests that may wait in one worker. Any more get 429."""

    @model_validator(mode="after")
    def _one_experiment(self) -> Self:
        if self.study and self.challenger_share:
            raise ValueError("set either study or challenger_share: one experiment runs at a time")
        return self

"""Settings for how A/B results are judged."""

from pydantic import Field

from darwo.settings.section import Section


class ExperimentSettings(Section):
    """How `lift` and `tune tell` judge A/B results."""

    allowance: float = Field(default=3.0, ge=1, le=100)
    """How many times wider intervals are made when an export cannot show how users differ,
    as with rows by day or by arm. 1 takes every query as another user's."""

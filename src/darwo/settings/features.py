"""Settings for the feature store."""

from darwo.settings.section import Section


class FeatureSettings(Section):
    """Settings for the feature store."""

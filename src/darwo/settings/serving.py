"""Settings for the service."""

from darwo.settings.section import Section


class ServingSettings(Section):
    """Settings for the service."""

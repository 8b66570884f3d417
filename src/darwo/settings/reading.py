"""Settings for how files are read."""

from darwo.settings.section import Section


class ReadingSettings(Section):
    """Settings for how files are read."""

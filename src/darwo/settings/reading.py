"""Settings for how files are read."""

from typing import Literal

from pydantic import Field, field_validator

from darwo.ranking.columns import LOG_COLUMNS
from darwo.settings.section import Section

_RATES = (*(column.name for column in LOG_COLUMNS if column.kind == "rate"), "arm_share")


class ReadingSettings(Section):
    """How files are read. Needed only where a file does not say enough."""

    percent_columns: list[str] = Field(default=[], examples=[["ad_rate"]])
    """Rates that your files give in percent without the sign, so that 6 means 6%."""
    date_order: Literal["day-first", "month-first"] | None = Field(
        default=None, examples=["day-first"]
    )
    """How to read 03/04/2026. Unset: as the other dates show."""
    decimal_mark: Literal[".", ","] | None = Field(default=None, examples=[","])
    """How to read 1,234 and 1.234. Unset: as the other numbers show."""
    first_position: Literal[0, 1] | None = Field(default=None, examples=[0])
    """The `position` of the first slot. Unset: 1, unless the log seems to count from 0."""
    encoding: str | None = Field(default=None, examples=["cp1252"])
    """The encoding of text files. Unset: UTF-8, or what a byte order mark says."""
    sheet: str | None = Field(default=None, examples=["Results"])
    """The sheet of a workbook. Unset: the one that has the columns."""
    spill_folder: str | None = Field(default=None, examples=["/mnt/scratch"])
    """A folder or URL for working files, which all workers can reach. Unset: the system's."""

    @field_validator("percent_columns")
    @classmethod
    def _rates(cls, names: list[str]) -> list[str]:
        """Any other name would leave 0.5, for half a percent, to be read as a half."""
        if not set(names) <= set(_RATES):
            raise ValueError(f"it takes darwo's own names of rates: {', '.join(_RATES)}")
        return names

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("this is not an encoding that Python knows") from None
        return name

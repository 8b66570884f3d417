"""The recent part of a log."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.errors import InputError
from darwo.ranking.columns import TIMESTAMP
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats
from darwo.settings.reading import ReadingSettings
from darwo.tables.cells import Cells, plain
from darwo.tables.times import EPOCH, micros_of, valid_times

Since: TypeAlias = timedelta | datetime
"""A span that counts back from a log's last impression, or a time. One with no zone is UTC."""

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = re.compile(
    r"(\d*\.?\d+) ?(s|m|h|d|w|(?:sec|second|min|minute|hr|hour|day|week)s?)", re.IGNORECASE
)
_MARGIN = 600e6
"""Rows this many microseconds early are read too, lest an impression be cut at the start."""


def parse_since(since: str | Since | None) -> Since | None:
    """Reads "7d", "12h", "30m", "2w", "2026-03-01" or "2026-03-01T12:00+01:00"."""
    parsed = since
    if isinstance(since, str):
        with suppress(ValueError, OverflowError):
            if span := _SPAN.fullmatch(since.strip()):
                parsed = timedelta(**{_UNITS[span[2][0].lower()]: float(span[1])})
            else:
                parsed = datetime.fromisoformat(since.strip())
    if parsed is None or isinstance(parsed, datetime):
        return parsed
    if isinstance(parsed, timedelta) and parsed > timedelta(0):
        return parsed
    raise InputError(
        f"since is {since!r}. Give a span such as 7d or 12h, or a date such as 2026-03-01."
    )


@dataclass(frozen=True)
class Window:
    start: float
    """In microseconds since 1970."""

    @classmethod
    def of(cls, since: Since, latest: float) -> Self:
        if isinstance(since, timedelta):
            return cls(max(latest - since / timedelta(microseconds=1), 0))
        return cls(max(micros_of(since), 0))

    def __str__(self) -> str:
        return f"{EPOCH + timedelta(microseconds=self.start):%Y-%m-%d %H:%M} UTC"

    @property
    def read_from(self) -> float:
        return self.start - _MARGIN

    def rows(self, cells: Cells, reading: ReadingSettings) -> Cells:
        """Without the rows that are surely too early. One with a faulty time stays."""
        if _earliest(cells) >= self.read_from:
            return cells
        early = times_of(cells, reading) < self.read_from
        return cells.filter(~early) if early.any() else cells

    def impressions(self, part: Impressions) -> Impressions:
        if part.timestamp is None or part.timestamp.min() >= self.start:
            return part
        return part.take(np.flatnonzero(part.timestamp >= self.start))


def times_of(cells: Cells, reading: ReadingSettings) -> Floats:
    """NaN where a time is missing or faulty."""
    with suppress(KeyError, pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return valid_times(plain(cells[TIMESTAMP.name]), reading.date_order)
    return np.full(len(cells), np.nan)


def _earliest(cells: Cells) -> float:
    """NaN if the column's type does not sort by time."""
    with suppress(KeyError):
        if pa.types.is_timestamp((times := cells[TIMESTAMP.name]).type):
            least = pa.repeat(pc.min(times), 1)
            return float(valid_times(least, None)[0])
    return np.nan

"""The recent part of a log, and the files that need not be opened to read it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa

from darwo.errors import InputError
from darwo.ranking.columns import LOG_COLUMNS, TIMESTAMP
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats
from darwo.settings.reading import ReadingSettings
from darwo.settings.schema import Settings
from darwo.tables.cells import Cells, plain
from darwo.tables.columns import Wanted
from darwo.tables.parquet import latest_in_footer
from darwo.tables.sources import DATED_FILE, DATED_FOLDER, File, Location
from darwo.tables.times import EPOCH, micros_of, times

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
        return f"{_moment(self.start):%Y-%m-%d %H:%M} UTC"

    @property
    def read_from(self) -> float:
        return self.start - _MARGIN

    def rows(self, cells: Cells, reading: ReadingSettings) -> Cells:
        """Without the rows that are surely too early. One with a faulty time stays."""
        early = _valid_times(cells, reading) < self.read_from
        return cells.filter(~early) if early.any() else cells

    def impressions(self, part: Impressions) -> Impressions:
        if part.timestamp is None or part.timestamp.min() >= self.start:
            return part
        return part.take(np.flatnonzero(part.timestamp >= self.start))


def latest_time(cells: Cells, reading: ReadingSettings) -> float:
    return float(np.fmax.reduce(_valid_times(cells, reading), initial=0))


def oldest_name(since: Since, folder: Location) -> str:
    """In a decision log, the name before which no file can matter. Elsewhere, "".

    Its files are named for the time of writing, which is after the time of every row.
    """
    for day in sorted(filter(DATED_FOLDER.fullmatch, folder.names()), reverse=True)[:3]:
        dated = (f"{day}/{name}" for name in (folder / day).names())
        for name in sorted(filter(DATED_FILE.fullmatch, dated), reverse=True)[:20]:
            if latest := latest_in_footer(File(0, name, folder / name, ""), _own_columns()):
                oldest = _name_at(Window.of(since, latest).read_from)
                return min(oldest, name) if _name_at(latest) <= name else ""
    return ""


def _own_columns() -> Wanted:
    return Wanted(LOG_COLUMNS, Settings())


def _name_at(micros: float) -> str:
    return f"{_moment(micros):%Y-%m-%d/%H%M%S}"


def _moment(micros: float) -> datetime:
    return (EPOCH + timedelta(microseconds=micros)).astimezone(UTC)


def _valid_times(cells: Cells, reading: ReadingSettings) -> Floats:
    """NaN where a time is missing or faulty."""
    if TIMESTAMP.name in cells.column_names:
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            values, problems = times(plain(cells[TIMESTAMP.name]), reading.date_order)
            faulty = np.logical_or.reduce([rows for one, rows in problems.items() if one.remedy])
            return np.where(faulty, np.nan, values)
    return np.full(len(cells), np.nan)

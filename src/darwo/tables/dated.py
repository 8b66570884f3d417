"""Which files are too old to open. A file is written after all its rows have happened.

A decision log says when in its names, DAY/HHMMSS-*.parquet, so its old folders are not even
listed. Of other files, the file system says it.
"""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from darwo.ranking.columns import TIMESTAMP
from darwo.settings.schema import Settings
from darwo.tables.columns import Wanted
from darwo.tables.parquet import latest_in_footer
from darwo.tables.sources import File, Frame, Location, PathOrUrl, Source, members
from darwo.tables.times import EPOCH, micros_of
from darwo.tables.window import Since, Window

WEIGHT_FOLDER = "_weight"
"""In a decision log. Readers of impressions skip it, as its answers have no candidates."""

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FILE = re.compile(_DAY.pattern + r"/\d{6}-[^/]+\.parquet$")
_WRITTEN = ("mtime", "LastModified", "last_modified")
"""As local disks and Google, Amazon and Azure call it."""
_PLACEHOLDERS = 1e15
"""Archives and images give their files a time before 2001."""
_ZONES = 86_400e6
"""A log in local time runs ahead of UTC by less than this."""
_TO_TELL_DAY_FROM_MONTH = 14 * 86_400e6
"""Any two weeks of dates hold a day after the 12th."""


@dataclass(frozen=True)
class Events(os.PathLike[str]):
    """A path to rows without times, such as orders, that matter only if they follow `start`."""

    path: PathOrUrl
    start: datetime

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def too_old(self, newest: float) -> float:
        """As the function of that name, given when the newest file was written."""
        return _unless_all(micros_of(self.start) - _ZONES, newest)


def events_since(source: Source, start: datetime) -> Source:
    return [
        Events(one, start) if isinstance(one, str | os.PathLike) else one for one in members(source)
    ]


def written_at(entry: Mapping[str, Any]) -> float:
    """In microseconds since 1970, from what fsspec says of a file. NaN if that does not tell."""
    time = next((entry[key] for key in _WRITTEN if key in entry), None)
    seconds = time.timestamp() if isinstance(time, datetime) else time
    is_known = isinstance(seconds, int | float) and not entry.get("islink")
    return 1e6 * seconds if is_known and seconds and 1e6 * seconds > _PLACEHOLDERS else math.nan


def too_old(newest: File, written: float, since: Since) -> float:
    """A file of a log that was last written before this time holds nothing of the window."""
    latest = _latest(newest)
    if latest > written + _ZONES:  # A simulation may run ahead of the clock.
        return 0
    margin = _ZONES if latest else _TO_TELL_DAY_FROM_MONTH
    return _unless_all(Window.of(since, latest).read_from - margin, written)


def is_small(file: File | Frame) -> bool:
    """Whether it is one of the many files that cost more to open than to read."""
    return isinstance(file, File) and file.size < 1 << 18 and bool(_FILE.search(file.location.path))


def oldest_name(folder: Location, since: Since) -> str:
    """The name before which no file can matter, or "" if the folder is no decision log."""
    for day in sorted(filter(_DAY.fullmatch, folder.names()), reverse=True)[:3]:
        names = (f"{day}/{name}" for name in (folder / day).names())
        for name in sorted(filter(_FILE.match, names), reverse=True)[:20]:
            if latest := _latest(File(0, name, folder / name, "")):
                oldest = _name_at(Window.of(since, latest).start)  # An answer has one time.
                return min(oldest, name) if _name_at(latest) <= name else ""
    return ""


def is_older(name: str, oldest: str) -> bool:
    return name < oldest[: len(name)] and bool(_DAY.fullmatch(name) or _FILE.match(name))


def _latest(file: File) -> float:
    return latest_in_footer(file, Wanted([TIMESTAMP], Settings()))


def _unless_all(time: float, newest: float) -> float:
    """If even the newest file is older, the rows' clock may not be the files'."""
    return time if time < newest else 0


def _name_at(micros: float) -> str:
    return f"{EPOCH + timedelta(microseconds=micros):%Y-%m-%d/%H%M%S}"

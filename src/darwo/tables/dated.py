"""What the names in a decision log say: DAY/HHMMSS-*.parquet is written after all its rows."""

import re
from datetime import timedelta

from darwo.ranking.columns import TIMESTAMP
from darwo.settings.schema import Settings
from darwo.tables.columns import Wanted
from darwo.tables.parquet import latest_in_footer
from darwo.tables.sources import File, Frame, Location
from darwo.tables.times import EPOCH
from darwo.tables.window import Since, Window

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FILE = re.compile(_DAY.pattern + r"/\d{6}-[^/]+\.parquet$")


def is_small(file: File | Frame) -> bool:
    """Whether it is one of the many files that cost more to open than to read."""
    return isinstance(file, File) and file.size < 1 << 18 and bool(_FILE.search(file.location.path))


def oldest_name(folder: Location, since: Since) -> str:
    """The name before which no file can matter, or "" if the folder is no decision log."""
    for day in sorted(filter(_DAY.fullmatch, folder.names()), reverse=True)[:3]:
        names = (f"{day}/{name}" for name in (folder / day).names())
        for name in sorted(filter(_FILE.match, names), reverse=True)[:20]:
            file = File(0, name, folder / name, "")
            if latest := latest_in_footer(file, Wanted([TIMESTAMP], Settings())):
                oldest = _name_at(Window.of(since, latest).read_from)
                return min(oldest, name) if _name_at(latest) <= name else ""
    return ""


def is_older(name: str, oldest: str) -> bool:
    return name < oldest[: len(name)] and bool(_DAY.fullmatch(name) or _FILE.match(name))


def _name_at(micros: float) -> str:
    return f"{EPOCH + timedelta(microseconds=micros):%Y-%m-%d/%H%M%S}"

"""Timestamps, as microseconds since 1970. One without a zone is taken as UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from darwo.ranking.model import Floats
from darwo.tables.findings import Fault
from darwo.tables.numbers import NULL_WORDS, RowsByFault, floats

_NOT_A_TIME = Fault(
    "is not a time from 1970 to 2199",
    "Use ISO text such as 2026-03-04T10:00:00Z, or seconds or milliseconds since 1970.",
)
_AMBIGUOUS = Fault(
    "could have the day or the month first, and the other dates do not settle it",
    'Set reading.date_order = "day-first" or "month-first" in darwo.toml.',
)
_EARLY = Fault("is a small number, read as seconds since 1970 and not as a spreadsheet's days")

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END = (datetime(2200, 1, 1, tzinfo=UTC) - EPOCH) / timedelta(microseconds=1)
_DAY_AND_MONTH = r"^\s*(?P<first>[0-9]{1,2})[/.-](?P<second>[0-9]{1,2})[/.-][0-9]{2}"
_COUNT = re.compile(r"-?\d+(\.\d*)?([eE][+-]?\d+)?")
# dateutil reads GMT+9 as POSIX does, as nine hours west. Browsers and people mean east.
_NAMED_OFFSET = re.compile(r"\(?(?:GMT|UTC?) ?([+-][\d:]+)\)?(?: \(.*\))?", re.IGNORECASE)
# Stand-ins for a time, which no real one can equal.
_UNREADABLE, _EITHER_ORDER = -1.0, -2.0


def date_orders(cells: pa.Array) -> set[str]:
    """The orders that some date shows, as 14/03/2026 shows day-first."""
    if cells.type != pa.string():
        return set()
    first, second = pc.extract_regex(cells, _DAY_AND_MONTH).drop_null().flatten()
    places = {"day-first": first, "month-first": second}
    return {order for order, day in places.items() if (pc.max(day.cast("int8")).as_py() or 0) > 12}


def times(cells: pa.Array, order: str | None) -> tuple[Floats, RowsByFault]:
    """NaN stands for an empty cell. A double holds every microsecond up to the year 2255."""
    early = np.zeros(len(cells), np.bool_)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        # Scaled as doubles, since a far-off time would wrap round in 64 bits.
        unit = "us" if getattr(cells.type, "unit", "") in ("us", "ns") else "ms"
        values = floats(cells.cast(pa.timestamp(unit), safe=False).cast(pa.int64()))
        values = values if unit == "us" else values * 1000
    else:
        if cells.type == pa.string() or pa.types.is_decimal(cells.type):
            coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
            read = [_read(text.strip(), order) for text in coded.dictionary.to_pylist()]
            values, is_count = np.array(read).reshape(-1, 2)[coded.indices.to_numpy()].T
        else:
            values, is_count = floats(cells), np.ones(len(cells))
        early = (is_count > 0) & (values >= 0) & (values < 1e7)
        values = np.where(is_count > 0, _from_count(values), values)
    either = values == _EITHER_ORDER
    wrong = ((values < 0) | (values >= _END)) & ~either
    return values, {_NOT_A_TIME: wrong, _AMBIGUOUS: either, _EARLY: early}


def valid_times(cells: pa.Array, order: str | None) -> Floats:
    """NaN where a time is missing or faulty."""
    values, faults = times(cells, order)
    return np.where(faults[_NOT_A_TIME] | faults[_AMBIGUOUS], np.nan, values)


def _from_count(counts: Floats) -> Floats:
    """Each unit's counts since 1973 lie in a range of their own, and so does 20260304."""
    ranges = [counts < 1e11, counts < 1e14, counts < 1e17]
    values: Floats = np.round(counts * np.select(ranges, [1e6, 1e3, 1], 1e-3))
    dates = np.flatnonzero((counts >= 1970_01_01) & (counts <= 2199_12_31))
    distinct, codes = np.unique(counts[dates], return_inverse=True)
    values[dates] = np.array([_parse(f"{date:.0f}", None) for date in distinct])[codes]
    return values


def _read(text: str, order: str | None) -> tuple[float, bool]:
    """A time, or else a count in some unit, and which it is."""
    if re.match(NULL_WORDS, text):
        return np.nan, False
    return (float(text), True) if _COUNT.fullmatch(text) else (_parse(text, order), False)


def _parse(text: str, order: str | None) -> float:
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        parts = re.match(_DAY_AND_MONTH, text)
        if parts and order is None:
            low, high = sorted(map(int, parts.groups()))
            if low < high <= 12:
                return _EITHER_ORDER
        try:
            # With no year of its own, a text gets the year 1 and is refused as out of range.
            day_first = bool(parts) and order == "day-first"
            text = _NAMED_OFFSET.sub(r" \1", text)
            moment = parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=_zone)
        except (ValueError, OverflowError):
            return _UNREADABLE
    return micros_of(moment)


def micros_of(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / timedelta(microseconds=1)


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise ValueError("a name such as CST stands for several zones")
    return timezone(timedelta(seconds=offset or 0))

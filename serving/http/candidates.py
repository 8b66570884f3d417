"""A request's candidates, in whichever form they came, as the columns that the decider takes."""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from darwo.errors import InputError, TooLargeError
from darwo.ranking.columns import REQUEST_COLUMNS
from darwo.ranking.model import MAX_CANDIDATES, Floats
from darwo.serving.http.request import Columns

_FLOAT64 = np.dtype(np.float64)


class Candidates(NamedTuple):
    """`REQUEST_COLUMNS`, typed: of equal length, with distinct ids. NaN marks a null."""

    item_id: Sequence[str]
    price: Floats
    ptr: Floats
    ad_rate: Floats
    fee_rate: Floats | None
    quality: Floats | None


class Digits(Sequence[str]):
    """Integer ids as text. Spelling out only those that are shown halves a decision's cost."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> str:
        return str(self.numbers[row])

    def __iter__(self) -> Iterator[str]:
        return map(str, self.numbers)

    def index(self, value: str, start: int = 0, stop: int = MAX_CANDIDATES) -> int:
        return self.numbers.index(int(value), start, stop)


def from_request(sent: Any) -> Candidates:
    """From a request's `Columns`, or its list of `Row`, unless that is done already."""
    if isinstance(sent, Columns):
        return _from_columns(*astuple(sent))
    if isinstance(sent, Candidates):
        return sent
    _check_count(len(sent))
    if not sent:
        return _from_columns(*[()] * len(REQUEST_COLUMNS))
    return _from_columns(*zip(*map(astuple, sent), strict=True))


def from_mapping(sent: Mapping[str, Any]) -> Candidates:
    """Each column is a list, or anything with `tolist`, such as an array or a Series."""
    return _from_columns(*map(sent.get, Candidates._fields))


def _from_columns(item_id: Any, *columns: Any) -> Candidates:
    ids = _ids(_listed("item_id", item_id))
    layout = _doubles(len(ids))
    converted: list[Any] = [ids]
    for (name, convert), column in zip(_CONVERTERS, columns, strict=True):
        converted.append(convert(name, column, layout))
    return Candidates._make(converted)


@lru_cache(1024)
def _doubles(size: int) -> struct.Struct:
    return struct.Struct(f"{size}d")


def _listed(name: str, column: Any) -> Sequence[Any]:
    if isinstance(column, (list, tuple)):
        return column
    values = column.tolist() if hasattr(column, "tolist") else None
    if not isinstance(values, list):
        raise InputError(f"candidates.{name} must be a list.")
    return values


def _check_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise TooLargeError(f"candidates has {count:,} items. Send at most {MAX_CANDIDATES:,}.")


def _ids(values: Sequence[Any]) -> Sequence[str]:
    _check_count(len(values))
    try:
        "".join(values)  # The quickest check that all are text.
    except TypeError:
        if set(map(type, values)) == {int} and len(set(values)) == len(values):
            return Digits(values)
        values = list(map(_digits, values))
    distinct = set(values)
    if len(distinct) < len(values):
        [(twice, _)] = Counter(values).most_common(1)
        raise InputError(f"candidates.item_id has {twice[:100]!r} twice. List each item once.")
    if "" in distinct:
        raise InputError(f"candidates.item_id[{values.index('')}] is empty.")
    return values


def _digits(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise InputError(f"candidates.item_id has {value!r}, which is not text or an integer.")
    return str(value)


def _numbers(name: str, column: Any, layout: struct.Struct) -> Floats:
    size = layout.size // _FLOAT64.itemsize
    if type(column) is not tuple:
        if type(column) is np.ndarray and column.dtype is _FLOAT64 and column.shape == (size,):
            return np.ascontiguousarray(column)
        column = _listed(name, column)
    if len(column) != size:
        raise InputError(f"candidates.{name} has {len(column)} values for {size} item ids.")
    try:
        # Several times faster than np.array, which would also take "1.5" and None for numbers.
        return np.frombuffer(layout.pack(*column))
    except struct.error:
        raise InputError(f"candidates.{name} must hold only numbers.") from None


def _optional_numbers(name: str, column: Any, layout: struct.Struct) -> Floats | None:
    """A null is a value that was not given. NaN is a fault, as in any other column."""
    if column is None:
        return None
    try:
        numbers, nulls = _numbers(name, column, layout), 0
    except InputError:
        values = _listed(name, column)
        nulls = values.count(None)
        if nulls == len(values) == layout.size // _FLOAT64.itemsize:
            return None
        numbers = _numbers(name, [np.nan if value is None else value for value in values], layout)
    if np.count_nonzero(np.isfinite(numbers)) < len(numbers) - nulls:
        raise InputError(f"candidates.{name} has NaN or infinity. Send null for an unknown value.")
    return numbers


_CONVERTERS = [
    (column.name, _numbers if column.required else _optional_numbers)
    for column in REQUEST_COLUMNS[1:]
]

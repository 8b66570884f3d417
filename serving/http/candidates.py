"""A request's candidates, in whichever form they came, as the columns that the decider takes."""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from darwo.errors import InputError, TooLargeError
from darwo.ranking.model import MAX_CANDIDATES, Floats
from darwo.serving.http.request import Columns, Row

_FLOAT64 = np.dtype(np.float64)


class Candidates(NamedTuple):
    """Of equal length, with distinct ids. NaN marks a fee rate or quality that was not given."""

    item_id: Sequence[str]
    price: Floats
    ptr: Floats
    ad_rate: Floats
    fee_rate: Floats | None
    quality: Floats | None


class _Digits(Sequence[str]):
    """Integer ids as text. Spelling out only those that are shown halves a decision's cost."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, row: Any) -> str:
        return str(self._numbers[row])

    def __iter__(self) -> Iterator[str]:
        return map(str, self._numbers)

    def index(self, value: str, start: int = 0, stop: int = MAX_CANDIDATES) -> int:
        return self._numbers.index(int(value), start, stop)


def from_request(sent: Columns | list[Row]) -> Candidates:
    if isinstance(sent, Columns):
        return from_columns(*msgspec.structs.astuple(sent))
    return from_columns(
        [row.item_id for row in sent],
        [row.price for row in sent],
        [row.ptr for row in sent],
        [row.ad_rate for row in sent],
        [row.fee_rate for row in sent],
        [row.quality for row in sent],
    )


def from_mapping(sent: Mapping[str, Any]) -> Candidates:
    return from_columns(*map(sent.get, Candidates._fields))


def from_columns(
    item_id: Any, price: Any, ptr: Any, ad_rate: Any, fee_rate: Any, quality: Any
) -> Candidates:
    """Each is a list, or anything with `tolist`, such as an array or a Series."""
    ids = _ids(_listed("item_id", item_id))
    size = len(ids)
    return Candidates(
        ids,
        _numbers("price", price, size),
        _numbers("ptr", ptr, size),
        _numbers("ad_rate", ad_rate, size),
        None if fee_rate is None else _optional_numbers("fee_rate", fee_rate, size),
        None if quality is None else _optional_numbers("quality", quality, size),
    )


def _listed(name: str, column: Any) -> Sequence[Any]:
    if isinstance(column, (list, tuple)):
        return column
    values = column.tolist() if hasattr(column, "tolist") else None
    if not isinstance(values, list):
        raise InputError(f"candidates.{name} must be a list.")
    return values


def _ids(values: Sequence[Any]) -> Sequence[str]:
    if len(values) > MAX_CANDIDATES:
        raise TooLargeError(
            f"candidates has {len(values):,} items. Send at most {MAX_CANDIDATES:,}."
        )
    try:
        "".join(values)  # The quickest check that all are text.
    except TypeError:
        if set(map(type, values)) == {int} and len(set(values)) == len(values):
            return _Digits(values)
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


def _numbers(name: str, column: Any, size: int) -> Floats:
    if type(column) is np.ndarray and column.dtype is _FLOAT64 and column.shape == (size,):
        return np.ascontiguousarray(column)
    values = _listed(name, column)
    if len(values) != size:
        raise InputError(f"candidates.{name} has {len(values)} values for {size} item ids.")
    try:
        # Several times faster than np.array, which would also take "1.5" and None for numbers.
        return np.frombuffer(struct.pack(f"{size}d", *values))
    except struct.error:
        raise InputError(f"candidates.{name} must hold only numbers.") from None


def _optional_numbers(name: str, column: Any, size: int) -> Floats | None:
    """A null is a value that was not given. NaN is a fault, as in any other column."""
    try:
        numbers, nulls = _numbers(name, column, size), 0
    except InputError:
        values = _listed(name, column)
        nulls = values.count(None)
        if nulls == size == len(values):
            return None
        numbers = _numbers(name, [np.nan if value is None else value for value in values], size)
    if np.count_nonzero(np.isfinite(numbers)) < size - nulls:
        raise InputError(f"candidates.{name} has NaN or infinity. Send null for an unknown value.")
    return numbers

"""Requests that were answered, on their way to the decision log and the online store."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from darwo.ranking.columns import REQUEST_COLUMNS
from darwo.ranking.decision import Decision
from darwo.ranking.model import Floats
from darwo.serving.http.candidates import Candidates, Digits
from darwo.serving.http.request import Context
from darwo.serving.routing.router import LiveArm

NUMBERS = tuple(column.name for column in REQUEST_COLUMNS if column.kind != "text")
_BYTES_PER_REQUEST, _BYTES_PER_CANDIDATE = 1500, 100


class Answered(NamedTuple):
    arm: LiveArm
    decision: Decision
    expected: Sequence[float] = ()
    """The measures of the slate, and then of today's. /weight has none."""
    shown: Sequence[int] = ()
    """The slate, as rows of the candidates."""


class Served(NamedTuple):
    microseconds: int
    context: Context
    candidates: Candidates | None
    """None for /weight."""
    answer: Answered
    shadow: Answered | None

    @property
    def rows(self) -> int:
        return len(self.candidates.price) if self.candidates else 1

    def footprint(self) -> int:
        """About how many bytes it keeps alive."""
        texts = [field for field in astuple(self.context) if type(field) is str]
        size = _BYTES_PER_REQUEST + len("".join(texts))
        if self.candidates:
            ids = self.candidates.item_id
            size += _BYTES_PER_CANDIDATE * len(ids) + _characters(ids)
        return size


def _characters(ids: Sequence[str]) -> int:
    if isinstance(ids, Digits):
        return len(ids) * sum(ids.numbers).bit_length() // 3
    return len("".join(ids))


def item_ids(sent: Sequence[Candidates]) -> pa.Array:
    numbered = [one.item_id.numbers for one in sent if isinstance(one.item_id, Digits)]
    if len(numbered) == len(sent):
        with suppress(OverflowError):  # Arrow spells out 64-bit integers faster than Python.
            return pa.array(_joined(numbered), pa.int64()).cast(pa.string())
    return pa.array(_joined(one.item_id for one in sent), pa.string())


def _joined(parts: Iterable[Sequence[Any]]) -> list[Any]:
    joined: list[Any] = []
    for part in parts:
        joined += part
    return joined


def numbers(sent: Sequence[Candidates], name: str) -> Floats | None:
    """One column of all the candidates. NaN where it was not sent, and None if it never was."""
    parts = [getattr(one, name) for one in sent]
    if all(part is None for part in parts):
        return None
    return np.concatenate(
        [
            np.full(len(one.price), np.nan) if part is None else part
            for one, part in zip(sent, parts, strict=True)
        ]
    )

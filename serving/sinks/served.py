"""Requests that were answered, on their way to the decision log and the online store."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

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
_BYTES_PER_REQUEST, _BYTES_PER_CANDIDATE = 2500, 8 * len(NUMBERS)
_STRING, _INT64 = pa.string(), pa.int64()


class Answered(NamedTuple):
    arm: LiveArm
    decision: Decision
    expected: Sequence[float] = ()
    """The measures of the slate, and then of today's. /weight has none."""
    shown: Sequence[int] = ()
    """The slate, as rows of the candidates."""


class KeptCandidates(NamedTuple):
    """Compact, so that the parsed ids are freed while they are still in the CPU's cache."""

    item_id: pa.Array
    numbers: tuple[Floats | None, ...]
    """The columns NUMBERS."""

    @classmethod
    def of(cls, sent: Candidates) -> Self:
        ids = sent.item_id
        if isinstance(ids, Digits):
            with suppress(OverflowError):  # Arrow spells out 64-bit integers faster than Python.
                return cls(pa.array(ids.numbers, _INT64).cast(_STRING), sent[1:])
        return cls(pa.array(tuple(ids), _STRING), sent[1:])


class Served(NamedTuple):
    microseconds: int
    context: Context
    candidates: KeptCandidates | None
    """None for /weight, and where no sink wants them."""
    answer: Answered
    shadow: Answered | None

    @property
    def rows(self) -> int:
        return len(self.candidates.item_id) if self.candidates else 1

    def footprint(self) -> int:
        """About how many bytes it keeps alive."""
        texts = [field for field in astuple(self.context) if type(field) is str]
        size = _BYTES_PER_REQUEST + len("".join(texts))
        if self.candidates:
            ids = self.candidates.item_id
            size += _BYTES_PER_CANDIDATE * len(ids) + ids.get_total_buffer_size()
        return size


def joined(served: Sequence[Served]) -> tuple[pa.Array, dict[str, Floats | None]]:
    """All their candidates. A number is NaN where it was not sent, and None if it never was."""
    kept = [one.candidates for one in served if one.candidates]
    numbers: dict[str, Floats | None] = dict.fromkeys(NUMBERS)
    for name, parts in zip(NUMBERS, zip(*(one.numbers for one in kept), strict=True), strict=True):
        if any(part is not None for part in parts):
            numbers[name] = np.concatenate(
                [
                    np.full(len(one.item_id), np.nan) if part is None else part
                    for one, part in zip(kept, parts, strict=True)
                ]
            )
    return pa.concat_arrays([one.item_id for one in kept]), numbers

"""Requests that were answered, on their way to the decision log and the online store.

A backlog or a batch holds up to 100,000. The garbage collector would stop the worker to walk them,
so they are of kinds that it does not track.
"""

import secrets
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import astuple

from darwo.ranking.columns import REQUEST_COLUMNS
from darwo.ranking.decision import Decision
from darwo.ranking.model import Floats
from darwo.serving.http.candidates import Candidates, Digits
from darwo.serving.http.request import Context
from darwo.serving.routing.router import LiveArm

NUMBERS = tuple(column.name for column in REQUEST_COLUMNS if column.kind != "text")
_BYTES_PER_REQUEST, _BYTES_PER_CANDIDATE = 2500, 8 * len(NUMBERS)
_SEPARATOR = "\x1f"


class Answered(Struct, gc=False):
    arm: LiveArm
    decision: Decision
    expected: tuple[float, ...] = ()
    """The measures of the slate, and then of today's. /weight has none."""
    shown: tuple[int, ...] = ()
    """The slate, as rows of the candidates."""


class KeptCandidates(Struct, gc=False):
    """Compact, so that the parsed ids are freed while they are still in the CPU's cache."""

    size: int
    item_ids: str
    """Joined into one text, which is several times quicker to make than an Arrow array."""
    separator: str
    numbers: tuple[Floats | None, ...]
    """The columns NUMBERS."""

    @classmethod
    def of(cls, sent: Candidates) -> Self:
        ids, separator = sent.item_id, _SEPARATOR
        if isinstance(ids, Digits):
            text = msgspec.json.encode(ids.numbers)[1:-1].decode().replace(",", separator)
        else:
            while (text := separator.join(ids)).count(separator) >= max(len(ids), 1):
                separator = f"<{secrets.token_hex(8)}>"  # An id has the usual one in it.
        return cls(len(ids), text, separator, sent[1:])


class Served(Struct, gc=False):
    microseconds: int
    context: Context
    candidates: KeptCandidates | None
    """None for /weight, and where no sink wants them."""
    answer: Answered
    shadow: Answered | None

    @property
    def rows(self) -> int:
        return self.candidates.size if self.candidates else 1

    def footprint(self) -> int:
        """About how many bytes it keeps alive."""
        texts = [field for field in astuple(self.context) if type(field) is str]
        size = _BYTES_PER_REQUEST + len("".join(texts))
        if self.candidates:
            size += _BYTES_PER_CANDIDATE * self.candidates.size + len(self.candidates.item_ids)
        return size


def joined(served: Sequence[Served]) -> tuple[pa.Array, dict[str, Floats | None]]:
    """All their candidates. A number is NaN where it was not sent, and None if it never was."""
    kept = [one.candidates for one in served if one.candidates]
    numbers: dict[str, Floats | None] = dict.fromkeys(NUMBERS)
    for name, parts in zip(NUMBERS, zip(*(one.numbers for one in kept), strict=True), strict=True):
        if any(part is not None for part in parts):
            numbers[name] = np.concatenate(
                [
                    np.full(one.size, np.nan) if part is None else part
                    for one, part in zip(kept, parts, strict=True)
                ]
            )
    ids = [
        pc.split_pattern(pa.array([one.item_ids for one in run]), separator).values
        for separator, run in groupby(kept, attrgetter("separator"))
    ]
    return pa.concat_arrays(ids), numbers

"""The loops over every row of a log that Arrow has no quick function for."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from darwo.ranking.jit import inner, kernel
from darwo.ranking.model import Floats, Ints

Hashes = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Ends = NDArray[np.int32]

NO_IDS = np.empty(0, np.uint64)

# For each float32 exponent, the power of ten that gives at most six digits before the point.
_SCALES = 10.0 ** (5 - np.floor((np.arange(256) - 126) * np.log10(2))).clip(0, 18)


def hashes(ids: pa.Array) -> Hashes:
    """A well-mixed hash of each string, the same on every machine."""
    return _hashes(*_buffers(ids))


def distinct(values: Hashes) -> Hashes:
    """As np.unique, which hashes, and is slower than sorting."""
    values = np.sort(values)
    return np.delete(values, np.flatnonzero(values[1:] == values[:-1]))


def among(values: Hashes, others: Hashes) -> NDArray[np.bool_]:
    """As np.isin for sorted `others`, without sorting them again for every call."""
    if not len(others):
        return np.zeros(len(values), np.bool_)
    return np.equal(others.take(np.searchsorted(others, values), mode="clip"), values)


def repeats(ids: pa.Array, offsets: Ints) -> Ints:
    """Pairs of rows: one whose id came earlier in the same impression, and that earlier one."""
    return _repeats(*_buffers(ids), offsets)


def _buffers(ids: pa.Array) -> tuple[Bytes, Ends]:
    _, ends, data = ids.buffers()
    arrays = (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(ends, np.int32, len(ids) + 1, 4 * ids.offset),
    )
    for array in arrays:
        array.flags.writeable = False  # So that one compiled version serves every array.
    return arrays


@inner
def _hash(data: Bytes, start: int, end: int) -> np.uint64:
    value = np.uint64(end - start)
    for at in range(np.uint64(start), np.uint64(end)):  # Unsigned, to skip the wraparound check.
        value = value * np.uint64(257) + np.uint64(data[at])
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(32))


@kernel
def _hashes(data: Bytes, ends: Ends) -> Hashes:
    result = np.empty(len(ends) - 1, np.uint64)
    for row in range(len(result)):
        result[row] = _hash(data, ends[row], ends[row + 1])
    return result


@inner
def _same(data: Bytes, ends: Ends, row: int, other: int) -> bool:
    length = ends[row + 1] - ends[row]
    if length != ends[other + 1] - ends[other]:
        return False
    at = 0
    while at < length and data[ends[row] + at] == data[ends[other] + at]:
        at += 1
    return bool(at == length)


@kernel
def _repeats(data: Bytes, ends: Ends, offsets: Ints) -> Ints:
    longest, size = 0, 4096
    for impression in range(len(offsets) - 1):
        longest = max(longest, offsets[impression + 1] - offsets[impression])
    while size < 4 * longest:
        size *= 2
    # A slot that holds a row of an earlier impression is free, so the table is never cleared.
    slots = np.full(size, -1, np.int32)
    pairs, found = np.empty((len(ends), 2), np.int64), 0
    for impression in range(len(offsets) - 1):
        first = offsets[impression]
        for row in range(first, offsets[impression + 1]):
            slot = np.int64(_hash(data, ends[row], ends[row + 1])) & (size - 1)
            while slots[slot] >= first and not _same(data, ends, row, slots[slot]):
                slot = (slot + 1) & (size - 1)
            if slots[slot] >= first:
                pairs[found, 0], pairs[found, 1] = row, slots[slot]
                found += 1
            else:
                slots[slot] = row
    return pairs[:found]


@kernel
def widened(values: NDArray[np.float32]) -> Floats:
    """The shortest decimals that round to these, so that a float32 0.06 is the double 0.06."""
    exponents = values.view(np.uint32)
    result = np.empty(len(values))
    for row in range(len(values)):
        exact = result[row] = np.float64(values[row])
        scale = _SCALES[(exponents[row] >> 23) & 255]
        for _ in range(5):
            short = np.rint(exact * scale) / scale
            if np.float32(short) == values[row]:
                result[row] = short
                break
            scale *= 10
    return result

"""The loops over every row of a log that Arrow has no quick function for."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from darwo.ranking.jit import kernel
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


def combined(keys: Hashes, ids: pa.Array) -> Hashes:
    """A hash of each pair. The odd factor tells (1, 2) from (2, 1)."""
    return keys * np.uint64(0x9E3779B97F4A7C15) + hashes(ids)


def repeats(ids: pa.Array, offsets: Ints) -> Ints:
    """Pairs of rows: one whose id came earlier in the same impression, and the first with it."""
    slots = 8 << int(np.diff(offsets).max(initial=0)).bit_length()
    firsts = _firsts(hashes(ids), np.array(offsets, np.int64), np.full(slots, -1, np.int32))
    later = np.flatnonzero(firsts >= 0)
    pairs: Ints = np.column_stack([later, firsts[later]])
    return pairs.compress(np.array(pc.equal(ids.take(later), ids.take(pairs[:, 1]))), axis=0)


def _buffers(ids: pa.Array) -> tuple[Bytes, Ends]:
    _, ends, data = ids.buffers()
    arrays = (
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(ends, np.int32, len(ids) + 1, 4 * ids.offset),
    )
    for array in arrays:
        array.flags.writeable = False  # So that one compiled version serves every array.
    return arrays


@kernel
def _hashes(data: Bytes, ends: Ends) -> Hashes:
    result = np.empty(len(ends) - 1, np.uint64)
    for row in range(len(result)):
        start, end = np.uint64(ends[row]), np.uint64(ends[row + 1])  # Unsigned indexes are quicker.
        value = end - start
        for at in range(start, end):
            value = value * np.uint64(257) + np.uint64(data[at])
        value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        value = (value ^ (value >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        result[row] = value ^ (value >> np.uint64(32))
    return result


@kernel
def _firsts(keys: Hashes, offsets: Ints, table: Ends) -> Ends:
    """Each row's earlier row with its key, or -1, by linear probing. A sort is 4 times slower."""
    result, mask = np.empty(len(keys), np.int32), len(table) - 1
    for impression in range(len(offsets) - 1):
        start = offsets[impression]  # A slot that holds an earlier impression's row is free.
        for row in range(start, offsets[impression + 1]):
            slot = np.int64(keys[row]) & mask
            while table[slot] >= start and keys[table[slot]] != keys[row]:
                slot = (slot + 1) & mask
            result[row] = table[slot] if table[slot] >= start else -1
            if result[row] < 0:
                table[slot] = row
    return result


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

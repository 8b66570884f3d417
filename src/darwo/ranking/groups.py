"""Numbering the distinct values of a column, and the rows within a group."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.impressions import offsets_of
from darwo.ranking.model import Ints


def codes_of(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Each value's index among the distinct values, and those in order of first appearance."""
    distinct = pc.unique(column)
    return np.asarray(pc.index_in(column, distinct), dtype=np.int64), distinct


def places(owner: Ints) -> Ints:
    """Each row's place within its group, from 0, for rows that are sorted by group."""
    return np.arange(len(owner)) - offsets_of(np.bincount(owner))[owner]

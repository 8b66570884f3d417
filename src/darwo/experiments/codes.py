"""Rows grouped by integer codes, in far less memory than pandas takes for ten million ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_pandas_object

Codes = NDArray[np.integer[Any]]
IDS_AT_ONCE = 200_000


def group_codes(rows: pd.DataFrame, labels: Sequence[str]) -> Codes:
    """From 0, in order of appearance."""
    codes = np.zeros(len(rows), np.int64)
    for name in labels:
        own, values = pd.factorize(rows[name], use_na_sentinel=False)
        codes *= len(values)
        codes += own
        del own
        codes = pd.factorize(codes, size_hint=1024)[0]
    return codes.astype(np.int32)


def id_codes(ids: pd.Series | pd.DataFrame) -> Codes:
    """By 64-bit hash, in a third of the memory. Among 10 million ids, two collide once in 300,000
    exports, and count as one user."""
    hashes = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), IDS_AT_ONCE):
        part = slice(start, start + IDS_AT_ONCE)
        hashes[part] = hash_pandas_object(ids.iloc[part], index=False, categorize=False)
    return _ranks(hashes)


def paired_codes(first: Codes, second: Codes) -> Codes:
    """A code for each distinct pair."""
    if first.max() + 1 == len(first) or not second.any():
        return first
    return _ranks(first.astype(np.int64) * (int(second.max()) + 1) + second)


def is_first(codes: Codes) -> NDArray[np.bool_]:
    """Whether no earlier row has this code."""
    rows = np.arange(len(codes), dtype=np.int32)
    first = np.full(codes.max() + 1, len(codes), np.int32)
    np.minimum.at(first, codes, rows)
    return np.asarray(first[codes] == rows)


def _ranks(keys: Any) -> Codes:
    """Dense ranks from 0. Sorts `keys` in place, to spare memory."""
    order = np.argsort(keys).astype(np.int32)
    keys.sort()
    ranks = np.zeros(len(keys), np.int32)
    ranks[order[1:]] = np.cumsum(keys[1:] != keys[:-1], dtype=np.int32)
    return ranks

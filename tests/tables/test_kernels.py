import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from darwo.ranking.impressions import offsets_of
from darwo.tables.kernels import hashes, repeats, widened


@given(st.lists(st.lists(st.text("abé", max_size=3), max_size=12), max_size=5))
def test_repeats_are_those_that_a_plain_search_finds(impressions):
    offsets = offsets_of(np.array([len(ids) for ids in impressions], np.int64))
    expected = [
        [start + row, start + ids.index(one)]
        for start, ids in zip(offsets, impressions, strict=False)
        for row, one in enumerate(ids)
        if ids.index(one) < row
    ]
    ids = pa.array(["sliced off", *(one for ids in impressions for one in ids)])[1:]
    assert repeats(ids, offsets).tolist() == expected


def test_hashes_of_similar_ids_differ_and_spread_evenly():
    found = hashes(pa.array([f"imp-{i}" for i in range(100_000)]))
    assert len(set(found.tolist())) == len(found)
    for bits in (found & np.uint64(15), found >> np.uint64(60)):
        np.testing.assert_allclose(np.bincount(bits.astype(int)), len(found) / 16, rtol=0.06)


def test_a_float32_becomes_the_decimal_that_numpy_prints():
    rng = np.random.default_rng(0)
    digits = rng.integers(1, 10 ** rng.integers(1, 9, 50_000))
    values = np.float32(digits / 10.0 ** rng.integers(2, 10, len(digits)))
    values = np.append(values, np.float32([0, -0.06, 1, np.inf, np.nan]))
    np.testing.assert_array_equal(widened(values), values.astype(str).astype(float))

import numpy as np
import pytest
from hypothesis import given

from darwo.ranking.aggregates import AGGREGATE_NAMES, aggregates
from tests.ranking import oracle


def by_numpy(price, ptr, ad_rate):
    columns = {"price": price, "ptr": ptr, "ad_rate": ad_rate}
    parts = [name.rsplit("_", 1) for name in AGGREGATE_NAMES[1:]]
    return [len(price), *(getattr(np, statistic)(columns[column]) for column, statistic in parts)]


@given(oracle.candidates)
def test_aggregates_match_numpy(candidates):
    assert aggregates(*candidates) == pytest.approx(by_numpy(*candidates), abs=1e-12)


@pytest.mark.parametrize("count", [1999, 2000])
def test_long_sorted_constant_and_repeating_columns(count):
    columns = np.arange(count), np.full(count, 0.1), np.arange(count) % 4 / 10
    assert aggregates(*columns) == pytest.approx(by_numpy(*columns), abs=1e-12)


def test_no_candidates_give_zeros():
    assert not aggregates([], [], []).any()

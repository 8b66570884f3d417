"""Bodies that are large or hold NaN, against Python's own JSON reader."""

import asyncio
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwo import InputError
from darwo.errors import TooLargeError
from darwo.ranking.columns import REQUEST_COLUMNS
from darwo.serving.http.candidates import Candidates
from darwo.serving.http.parsing import LARGE_BYTES, BatchParser, Parser
from darwo.serving.http.request import RerankRequest
from tests.serving.harness import as_rows, changed, impression

RERANK, BATCH = Parser(RerankRequest), BatchParser()
TRICKY = st.lists(st.sampled_from(['"', "\\", "NaN", "Infinity", ",", ":", "N", "é"])).map("".join)


def parsed(parser, fields, padding=0):
    return asyncio.run(parser.from_json(json.dumps(fields).encode().ljust(padding)))


def test_candidates_are_the_declared_columns():
    assert Candidates._fields == tuple(column.name for column in REQUEST_COLUMNS)


@given(TRICKY, TRICKY, st.sampled_from([math.nan, math.inf, -math.inf]))
def test_nan_in_an_unused_field_is_ignored_and_text_stays_as_sent(before, after, value):
    body = {"category": before, "score": [value]} | impression(size=2, placement=after)
    assert parsed(RERANK, body) == RERANK.from_fields(body)


def test_a_large_batch_is_read_as_a_small_one_is():
    bodies = [impression(0, slots=2, unit_id=7), as_rows(impression(1)), {"candidates": []}]
    batch = {"impressions": bodies, "score": math.nan}
    assert parsed(BATCH, batch, LARGE_BYTES + 1) == parsed(BATCH, batch) == BATCH.from_fields(batch)


@pytest.mark.parametrize("padding", [0, LARGE_BYTES + 1])
@pytest.mark.parametrize("value", [math.nan, -math.inf, "0.1"])
def test_the_error_names_the_impression_the_column_and_the_row(value, padding):
    bad = changed(impression(size=2), ptr=[0.1, value])
    with pytest.raises(InputError, match=r"^impressions\[1\]\.candidates\.ptr\[1\]: Expected"):
        parsed(BATCH, {"impressions": [impression(), bad]}, padding)
    with pytest.raises(InputError, match=r"^candidates\.ptr\[1\]: Expected"):
        parsed(RERANK, bad, padding)


def test_a_million_values_are_refused_unread():
    long = changed(impression(size=1), price=["no number"] + [0] * 1_000_000)
    for parser, body in ((RERANK, long), (BATCH, {"impressions": [long]})):
        with pytest.raises(TooLargeError, match="20,000"):
            parsed(parser, body)

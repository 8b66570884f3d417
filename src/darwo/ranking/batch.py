"""Impressions and a model, as the arrays that kernels walk."""

from typing import Any, NamedTuple

import numpy as np

from darwo.ranking.impressions import Impressions, look_up
from darwo.ranking.jit import inner
from darwo.ranking.model import MAX_SLOTS, Floats, Ints, Model
from darwo.ranking.slate import Valuation, candidate_table, valuation_of
from darwo.ranking.terms import RECORD, TermsArray, terms_of

START, END, SEGMENT, SLOTS, CATEGORY = range(5)


class Batch(NamedTuple):
    asked: Floats
    """A row for each impression, with the columns above: a call pays for each argument."""
    price: Floats
    ptr: Floats
    ad_rate: Floats
    fee_rate: Floats
    """Empty if there are none."""
    terms: TermsArray


def batch_of(model: Model, impressions: Impressions, slots: Ints | None = None) -> Batch:
    """`slots` may hold each impression to fewer ads than its placement has."""
    segment, keys = impressions.segments
    categories = model.rule.regressor.levels.category if model.rule.regressor else {}
    asked = np.empty((len(impressions), CATEGORY + 1))
    asked[:, START], asked[:, END] = impressions.offsets[:-1], impressions.offsets[1:]
    asked[:, SEGMENT], asked[:, SLOTS] = segment, MAX_SLOTS if slots is None else slots
    asked[:, CATEGORY] = look_up(impressions.category, categories, 0.0)
    terms = np.zeros(len(keys), RECORD)
    for place, key in enumerate(keys):
        terms[place] = terms_of(model, key)[0]
    # Arrow's buffers are read-only. With all arrays so, each kernel is compiled only once.
    views: list[Any] = [array.view() for array in (asked, *impressions.numbers)]
    for view in views:
        view.flags.writeable = False
    return Batch._make([*views, terms])


@inner
def rows_at(batch: Batch, i: int) -> slice:
    return slice(int(batch.asked[i, START]), int(batch.asked[i, END]))


@inner
def segment_at(batch: Batch, i: int) -> TermsArray:
    place = int(batch.asked[i, SEGMENT])
    return batch.terms[place : place + 1]


@inner
def impression_at(batch: Batch, i: int) -> tuple[Floats, Valuation]:
    """Its table of candidates, and how its slates are valued."""
    own, segment = rows_at(batch, i), segment_at(batch, i)
    price, ptr, ad_rate = batch.price[own], batch.ptr[own], batch.ad_rate[own]
    table = candidate_table(price, ptr, ad_rate, batch.fee_rate[own], segment[0])
    return table, valuation_of(price, ptr, ad_rate, segment, int(batch.asked[i, SLOTS]))

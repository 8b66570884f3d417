"""Impressions that were reranked, on their way to the decision log and the online store."""

import secrets
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from darwo.ranking.decision import Decision
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.model import Floats
from darwo.serving.http.candidates import Candidates
from darwo.serving.http.request import Context, text
from darwo.serving.routing.router import LiveArm


class Served(NamedTuple):
    microseconds: int
    context: Context
    candidates: Candidates
    arm: LiveArm
    decision: Decision


def impressions_of(served: Sequence[Served]) -> Impressions:
    """With every candidate that was sent. One without an id of its own gets a random one."""
    sizes = [len(one.candidates.price) for one in served]

    def texts(name: str) -> pa.Array:
        return pa.array([text(getattr(one.context, name)) for one in served], pa.string())

    def numbers(name: str) -> Floats:
        parts = zip((getattr(one.candidates, name) for one in served), sizes, strict=True)
        return np.concatenate([np.full(n, np.nan) if part is None else part for part, n in parts])

    ids = [text(one.context.impression_id) or secrets.token_hex(12) for one in served]
    items = list(chain.from_iterable(one.candidates.item_id for one in served))
    return Impressions(
        offsets=offsets_of(np.array(sizes)),
        impression_id=pa.array(ids, pa.string()),
        placement=texts("placement"),
        marketplace=texts("marketplace"),
        category=texts("category"),
        seed_item_id=texts("seed_item_id"),
        timestamp=np.array([one.microseconds for one in served]),
        item_id=pa.array(items, pa.string()),
        price=numbers("price"),
        ptr=numbers("ptr"),
        ad_rate=numbers("ad_rate"),
        fee_rate=numbers("fee_rate"),
        quality=numbers("quality"),
    )

"""Deciding many impressions on every core. Kernels release the GIL, so threads are enough."""

import os
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from darwo.ranking.decider import Decider
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Ints, Model

_FEWEST_IN_PART = 1000


def decide_on_every_core(model: Model, filtered: Impressions, slots: Ints) -> Decisions:
    """As `Decider.decide_many`, for impressions that have been through the model's filter."""
    decider, count = Decider(replace(model, quality_thresholds={})), len(filtered)
    parts = min(os.cpu_count() or 1, count // _FEWEST_IN_PART)
    if parts < 2:
        return decider.decide_many(filtered, slots)
    spans = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    with ThreadPoolExecutor(parts) as threads:
        decided = threads.map(
            lambda own: decider.decide_many(filtered.part(own), slots[own]), spans
        )
        return Decisions.concat(filtered, list(decided))

"""The slates that a log shows, from its `position` column."""

import numpy as np
import pyarrow.compute as pc

from darwo.ranking.impressions import Impressions, places
from darwo.ranking.model import MAX_SLOTS, Ints, Mask

_RARE, _OFTEN = 0.005, 0.1


def shown_slates(impressions: Impressions, slots: Ints) -> Ints:
    """For each impression, the rows of at most its `slots` first ads, padded with -1.

    Only the order of positions counts, so ads at positions 2, 5 and 8 of a page fill three slots.
    """
    slates = np.full((len(impressions), slots.max(initial=0)), -1)
    if impressions.position is not None:
        rows = np.flatnonzero(~np.isnan(impressions.position))
        owner = impressions.owners[rows]
        rows, slot = rows[np.lexsort((impressions.position[rows], owner))], places(owner)
        kept = slot < slots[owner]
        slates[owner[kept], slot[kept]] = rows[kept]
    return slates


def shown_counts(impressions: Impressions) -> Ints:
    """How many of each impression's candidates have a position."""
    if impressions.position is None:
        return np.zeros(len(impressions), np.int64)
    placed = np.concatenate([[0], np.cumsum(~np.isnan(impressions.position))])
    return np.diff(placed[impressions.offsets])


def slots_shown(counts: Ints, sizes: Ints) -> int | None:
    """How many slots there are, from how many of each impression's candidates have a position.

    None where positions are ranks: those do not stop at one number while candidates remain.
    """
    counts, sizes = counts[counts > 0], sizes[counts > 0]
    if not len(counts):
        return None
    longest = int(np.quantile(counts, 1 - _RARE, method="inverted_cdf"))
    deeper = counts[sizes > longest]
    stops_there = len(deeper) > _RARE * len(counts) and np.mean(deeper == longest) >= _OFTEN
    return min(longest, MAX_SLOTS) if stops_there else None


def served_by_darwo(impressions: Impressions) -> Mask:
    if impressions.model_version is None:
        return np.zeros(len(impressions), bool)
    return np.asarray(pc.not_equal(impressions.model_version, ""))

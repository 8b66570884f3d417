"""The slates that a log shows, from its `position` column."""

import numpy as np
import pyarrow.compute as pc

from darwo.ranking.impressions import Impressions, places
from darwo.ranking.model import Ints, Mask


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


def served_by_darwo(impressions: Impressions) -> Mask:
    if impressions.model_version is None:
        return np.zeros(len(impressions), bool)
    return np.asarray(pc.not_equal(impressions.model_version, ""))

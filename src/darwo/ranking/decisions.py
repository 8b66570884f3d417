"""The answers for many impressions."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from darwo.ranking import decide as kernel
from darwo.ranking.decision import SOURCES
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.measures import AD_REVENUE, PURCHASES
from darwo.ranking.model import Floats


class Decisions:
    """One entry of each array for each impression. Money is in the common currency."""

    def __init__(self, impressions: Impressions, answers: Floats, version: str) -> None:
        self.impressions, self.version, self._answers = impressions, version, answers
        self.weight = answers[:, kernel.WEIGHT]
        self.bonus = answers[:, kernel.BONUS]
        self.kl = answers[:, kernel.KL]
        self.within_budget = answers[:, kernel.WITHIN_BUDGET] > 0
        self.source = answers[:, kernel.SOURCE].astype(np.int64)
        """Indices into SOURCES."""
        self.proposal = answers[:, kernel.PROPOSAL]
        """The regressor's weight, before it was clipped and checked."""
        self.earnings = answers[:, kernel.EARNINGS : kernel.TODAY]
        """A column for each of the MEASURES."""
        self.today = answers[:, kernel.TODAY : kernel.SLATE]
        """The earnings at today's weight."""
        self.ad_revenue = self.earnings[:, AD_REVENUE.column]
        self.purchases = self.earnings[:, PURCHASES.column]
        self.slate = answers[:, kernel.SLATE :].astype(np.int64)
        """Rows of `impressions`, which are those left by the quality filter; padded with -1."""

    @classmethod
    def concat(cls, impressions: Impressions, parts: Sequence[Self]) -> Self:
        """From the decisions on each run of these impressions, in order."""
        width = max(part._answers.shape[1] for part in parts)
        answers, first = np.full((len(impressions), width), -1.0), 0
        for part in parts:
            own = answers[first : first + len(part.weight), : part._answers.shape[1]]
            own[:] = part._answers
            own[:, kernel.SLATE :] += (part.slate >= 0) * impressions.offsets[first]
            first += len(own)
        return cls(impressions, answers, parts[0].version)

    def to_table(self) -> pa.Table:
        """The impression's id and the fields of its Decision."""
        count, shown = len(self.weight), self.slate >= 0
        items = self.impressions.item_id.take(self.slate[shown]).cast(pa.string())
        offsets = offsets_of(shown.sum(axis=1)).astype(np.int32)
        return pa.table(
            {
                "impression_id": self.impressions.impression_id.cast(pa.string()),
                "weight": self.weight,
                "bonus": self.bonus,
                "slate": pa.ListArray.from_arrays(offsets, items),
                "kl": self.kl,
                "within_budget": self.within_budget,
                "source": pa.array(SOURCES).take(self.source),
                "arm": pa.nulls(count, pa.string()),
                "model_version": pa.repeat(self.version, count),
                "degraded": np.zeros(count, bool),
            }
        )

"""The goal, as totals to reach on some impressions."""

from typing import NamedTuple

import numpy as np

from darwo.ranking.model import Floats, Goal


class Target(NamedTuple):
    goal: Goal
    current: Floats
    """Total ad revenue, purchases and organic revenue under the current weight."""

    @property
    def guarded(self) -> Floats:
        """The current purchases and total revenue."""
        return _guarded(self.current)

    def slack(self, totals: Floats) -> Floats:
        """By what share purchases and total revenue exceed the goal. Takes one row, or many."""
        allowed = np.array([self.goal.max_purchase_loss, self.goal.max_revenue_loss]) / 100
        # The last term keeps the current weight itself from missing the goal by rounding.
        return np.asarray(_guarded(totals) / self.guarded - 1 + allowed + 1e-12)


def _guarded(totals: Floats) -> Floats:
    ad_revenue, purchases, organic_revenue = totals.T
    return np.stack([purchases, ad_revenue + organic_revenue], axis=-1)

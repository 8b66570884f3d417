import numpy as np
import pytest

from darwo.evaluation.shown_ads import DAY
from darwo.ranking.measures import PURCHASES, Goal
from darwo.training.steering.ledger import Ledger


@pytest.mark.parametrize(
    ("days", "steps_a_day", "days_to_repay"),
    [(90, 1, 7), (90, 24, 7), (8, 24, 4), (2, 1, 1 / 0.3), (90, 1 / 7, 7 / 0.3)],
)
def test_a_debt_is_spread_over_a_week_however_often_steps_come(days, steps_a_day, days_to_repay):
    daily = np.full((1, 4), 1000.0)
    ledger = Ledger([], days * daily - 120, days * daily)
    asked = ledger.instalment(Goal(), days * DAY, daily / steps_a_day)
    repaid_a_day = (asked * daily)[0, PURCHASES.column]
    assert repaid_a_day * days_to_repay == pytest.approx(120 + days * 1000 * 0.0001)

"""Months of a moving market. Each gives the changes that a day makes to the honest world."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.worlds import SHIFTS, WRONG_PTR, Change, relative

DAYS = 28


def priced(times: float) -> Change:
    return lambda t: replace(t, price=t.price * times)


def bidding(power: float) -> Change:
    return lambda t: replace(t, ad_rate=(0.06 * (t.ad_rate / 0.06) ** power).clip(0.005, 0.6))


def weak_items_bidding(times: float) -> Change:
    """Sellers of the items that sell less than their neighbours raise their ad rates."""
    return lambda t: replace(
        t, ad_rate=(t.ad_rate * np.where(relative(t.ptr) < 1, times, 1)).clip(max=0.6)
    )


def drift(day: int) -> list[Change]:
    """Prices and bids creep up. A sale takes days 9 to 12, and price levels part on day 18."""
    changes = [priced(1.012**day), bidding(1 + 0.012 * day)]
    return changes + [SHIFTS["sale"]] * (9 <= day <= 12) + [SHIFTS["price-levels"]] * (day >= 18)


def jumps(day: int) -> list[Change]:
    """Prices jump on day 4, and bids on day 11. A sale takes days 16 to 19, and bids fall on 24."""
    changes = [SHIFTS["dearer"]] * (day >= 4) + [SHIFTS["bidding-up"]] * (11 <= day < 24)
    return changes + [SHIFTS["sale"]] * (16 <= day <= 19)


def shock(day: int) -> list[Change]:
    """From day 8, frozen prices lose about 12% of purchases."""
    return [weak_items_bidding(3.3)] * (day >= 8)


def ptr_goes_wrong(day: int) -> list[Change]:
    """From day 6, high ad rates sell less than ptr says. Only purchases show it."""
    return [WRONG_PTR["adverse"]] * (day >= 6)


def weekends(day: int) -> list[Change]:
    """Each weekend has a sale. Weak items bid up from day 10 to 16, and prices jump on day 21."""
    changes = [SHIFTS["sale"]] * (day % 7 >= 5) + [weak_items_bidding(1.8)] * (10 <= day <= 16)
    return changes + [SHIFTS["dearer"]] * (day >= 21)


MONTHS: dict[str, Callable[[int], list[Change]]] = {
    month.__name__: month for month in (drift, jumps, shock, weekends, ptr_goes_wrong)
}

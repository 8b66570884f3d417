"""Where ptr is wrong: observed over expected purchases, by ad rate, price and ptr.

This is indirect standardisation. An ad is expected to sell in proportion to its ptr and to a level
for its slot in its segment, which is estimated from the purchases. So neither wrong slot weights
nor an error by one factor throughout passes for an error that would change a ranking.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct
from scipy.special import chdtrc, gammaincinv

from darwo.evaluation.evidence import FEWEST_PURCHASES
from darwo.evaluation.shown_ads import ShownAds, Singles
from darwo.ranking.correction import FEATURES, factor
from darwo.ranking.impressions import Impressions
from darwo.ranking.jit import kernel
from darwo.ranking.model import MAX_SLOTS, Floats, Ints, Model
from darwo.ranking.terms import terms_of

_MOST_BINS, _PURCHASES_PER_BIN = 8, 150
_BINNED_FROM = 200_000
_SIGNIFICANCE = 0.0005
"""For each of six tests, so that an exact ptr is called wrong about once in 300 logs."""
_LEAST_ERROR = 0.05
_COLUMNS = {"ad_rate": 3, "price": 1, "ptr": 2}
"""Of `ShownAds.features`. Price and ptr vary by impression, so they count against its mean."""


class Bin(Struct):
    typical: float
    """An ad rate; or a price or ptr over the geometric mean of the impression's candidates."""
    purchases: int
    observed: float
    """Purchases over those expected, with a 95% interval."""
    low: float
    high: float
    corrected: float | None
    """What the correction to ptr makes of that ratio."""


class Reliability(Struct):
    feature: str
    bins: list[Bin]
    """In rising order. Each expects about as many purchases as the next."""
    is_wrong: bool
    """Whether the bins differ by more than chance could explain, and by enough to matter."""

    @property
    def noun(self) -> str:
        return self.feature.replace("_", " ")

    def in_words(self) -> str:
        if not self.is_wrong:
            return f"By {self.noun}, purchases show no clear error."
        ordered = sorted(self.bins, key=lambda one: one.observed)
        least, most = ordered[0], ordered[-1]
        worst = f"at {least.typical:.2g} times their impression's typical {self.noun}"
        best = f"at {most.typical:.2g} times"
        if self.feature == "ad_rate":
            worst, best = f"with an ad rate near {least.typical:.1%}", f"near {most.typical:.1%}"
        return (
            f"Ads {worst} sell {1 - least.observed:.0%} less than ptr says, and those {best} "
            f"sell {most.observed - 1:.0%} more."
        )


class Calibration(Struct):
    purchases: int
    by_slot: bool
    """False where every candidate could be bought, shown or not, so that slots play no part."""
    is_corrected: bool
    features: list[Reliability]

    @property
    def errors(self) -> list[Reliability]:
        return [one for one in self.features if one.is_wrong]

    @property
    def reach(self) -> float:
        """The furthest that any interval lies from what ptr says, in percent."""
        bins = [one for feature in self.features for one in feature.bins]
        return 100 * max(max(one.high - 1, 1 - one.low) for one in bins)


def all_candidates(today: Model, impressions: Impressions) -> ShownAds:
    """For a log where every candidate could be bought: as if all were shown in the first slot."""
    place = np.arange(min(impressions.sizes.max(), MAX_SLOTS))
    rows = np.where(place < impressions.sizes[:, None], impressions.offsets[:-1, None] + place, -1)
    ads = ShownAds.of(today, impressions, rows)
    return replace(ads, slot=np.zeros_like(ads.slot))


def calibration(ads: ShownAds, today: Model) -> Calibration | None:
    """None with too few purchases. Ads that leave `purchased` empty are left out."""
    ads = ads.take(~np.isnan(ads.purchased) & (ads.ptr > 0))
    purchases = int(ads.purchased.sum())
    if purchases < FEWEST_PURCHASES:
        return None
    sold, exposure = (ads.weight.astype(np.float64) * one for one in (ads.purchased, ads.ptr))
    times = np.ones(len(ads))
    if today.correction:
        terms = np.concatenate([terms_of(today, key) for key in ads.keys])
        knots, coefficients = terms["knots"][0].copy(), terms["coefficients"].copy()
        times = _factors(ads.logs, ads.segment.astype(np.int64), knots, coefficients)
    # Position follows the score, so slots' levels that ignored the correction would hide errors.
    corrected = _scaled(exposure * times, sold, ads.segment.astype(np.int64) * MAX_SLOTS + ads.slot)
    expected = _scaled(corrected / times, sold, ads.segment.astype(np.int64))
    columns: list[Any] = [ads.purchased, sold, expected, expected * ads.weight, corrected]
    count, features = int(np.clip(purchases // _PURCHASES_PER_BIN, 3, _MOST_BINS)), ads.features()
    found = [
        _reliability(name, features[:, _COLUMNS[name]], columns, count, bool(today.correction))
        for name in FEATURES
    ]
    return Calibration(purchases, bool(ads.slot.any()), bool(today.correction), found)


def _scaled(expected: Floats, sold: Floats, group: Ints) -> Floats:
    """So that each group expects what it sold."""
    level = np.bincount(group, sold) / np.bincount(group, expected).clip(1e-300)
    return np.asarray(expected * level[group])


def _reliability(
    feature: str, logs: Singles, columns: list[Floats | Singles], count: int, is_corrected: bool
) -> Reliability:
    weights, few = columns[2], slice(None, None, len(logs) // _BINNED_FROM + 1)
    shares = np.arange(1, count) / count
    edges = np.quantile(logs[few], shares, weights=weights[few] + 1e-300, method="inverted_cdf")
    which = np.searchsorted(edges, logs)
    sums = np.array([np.bincount(which, column) for column in (*columns, weights * logs)])
    purchases, sold, expected, variance, corrected, moment = sums[:, sums[2] > 0]
    typical, observed = moment / expected, sold / expected
    # With sample weights, a bin tells as much as this many expected purchases would.
    size = expected**2 / variance
    low = np.nan_to_num(gammaincinv(observed * size, 0.025)) / size
    high = gammaincinv(observed * size + 1, 0.975) / size
    rows = np.column_stack([np.exp(typical), purchases, observed, low, high, corrected / expected])
    bins = [
        Bin(at, round(bought), ratio, least, most, fitted if is_corrected else None)
        for at, bought, ratio, least, most, fitted in rows.tolist()
    ]
    return Reliability(feature, bins, _differ(typical, observed, size))


def _differ(typical: Floats, observed: Floats, size: Floats) -> bool:
    """Pearson's test for any difference between bins, and Armitage's for a trend."""
    if np.ptp(observed) < _LEAST_ERROR or np.ptp(typical) < 1e-3:
        return False
    across = typical - np.average(typical, weights=size)
    # The square root steadies the variance of small counts.
    error = 2 * (np.sqrt(observed) - 1)
    trend = (size * across @ error) ** 2 / (size @ across**2)
    return bool(min(chdtrc(len(size) - 1, size @ error**2), chdtrc(1, trend)) < _SIGNIFICANCE)


@kernel
def _factors(logs: Singles, segment: Ints, knots: Floats, coefficients: Floats) -> Floats:
    times = np.empty(len(logs))
    for ad, own in enumerate(logs):
        times[ad] = factor(
            (own[0], own[1], own[2]), (own[3], own[4], own[5]), knots, coefficients[segment[ad]]
        )
    return times

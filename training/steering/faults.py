"""Stretches of traffic that are too unlike the last step's to be a change of the market."""

import numpy as np
from msgspec import Struct

from darwo.evaluation.lifts import group_sums
from darwo.ranking.correction import FEATURES
from darwo.ranking.impressions import Impressions, places
from darwo.ranking.measures import PURCHASES, TOTAL_REVENUE
from darwo.ranking.model import Floats, Ints, Mask, Model, SegmentKey
from darwo.training.steering.ledger import share_of

_STRETCH = 100
"""A segment's impressions are checked in runs of about this many."""
_FEWEST = 30
_MOST_TIMES = 5.0
_MOST_REVENUE_LOST = 0.25
_LATEST = 200


class Level(Struct, frozen=True):
    segment: SegmentKey
    logs: list[float]
    """For each of the FEATURES: the mean over impressions of the log of their candidates' mean."""


def levels_of(impressions: Impressions) -> list[Level]:
    segment, keys = impressions.segments
    counts = np.bincount(segment, minlength=len(keys))
    means = group_sums(_logs(impressions), segment, len(keys)) / counts[:, None]
    return [Level(keys[at], means[at].tolist()) for at in np.flatnonzero(counts >= _FEWEST)]


def find_faults(
    model: Model, sample: Impressions, levels: list[Level], shown: Floats, today: Floats
) -> tuple[Mask, str | None]:
    """The impressions to leave out, and what is wrong if that is most of a segment's latest.

    `sample` is in order of time. `shown` and `today` are earnings, or 0 where nothing was shown.
    """
    segment, keys = sample.segments
    stretch, owner = _stretches(segment)
    sizes = np.bincount(stretch)
    known = {level.segment: level.logs for level in levels}
    usual = np.array([known.get(key, [np.nan] * len(FEATURES)) for key in keys])[owner]
    times = np.exp(group_sums(_logs(sample), stretch, len(sizes)) / sizes[:, None] - usual)
    is_far = (times > _MOST_TIMES) | (times < 1 / _MOST_TIMES)

    # Each impression counts alike, so that one dear item cannot decide a stretch.
    lost = share_of(today - shown, today)[:, TOTAL_REVENUE.column].clip(-1)
    lost = np.bincount(stretch, lost) / sizes
    is_poor = lost > _MOST_REVENUE_LOST + model.goal.max_revenue_loss / 100

    is_oversold = np.zeros(len(sizes), bool)
    if model.correction and sample.purchased is not None and sample.position is not None:
        bought = sample.owners[(sample.purchased > 0) & ~np.isnan(sample.position)]
        expected = np.bincount(stretch, shown[:, PURCHASES.column] / sample.weights)
        counted = bought[shown[bought, PURCHASES.column] > 0]
        is_oversold = np.bincount(stretch[counted], minlength=len(sizes)) > 10 * expected + 20

    is_faulty = (is_far.any(axis=1) | is_poor | is_oversold) & (sizes >= _FEWEST)
    # A fault begins and ends within a stretch, where too little of it may show.
    is_left_out, is_neighbour = is_faulty.copy(), owner[1:] == owner[:-1]
    is_left_out[1:] |= is_faulty[:-1] & is_neighbour
    is_left_out[:-1] |= is_faulty[1:] & is_neighbour
    for place in np.unique(owner[is_faulty]):
        latest = stretch[segment == place][-_LATEST:]
        if is_faulty[latest].mean() > 0.5:
            at = latest[is_faulty[latest]][-1]
            where = "".join(f" in {label}" for label in keys[place] if label)
            if is_far[at].any():
                feature = is_far[at].argmax()
                cause = (
                    f"`{FEATURES[feature]}`{where} is {times[at, feature]:.3g} times what it was. "
                    "Check its unit. If the change is real, train again."
                )
            elif is_poor[at]:
                cause = (
                    f"The slates shown{where} earn {lost[at]:.0%} less than today's ranking. Check "
                    "that `position` and `ptr` are as they were served."
                )
            else:
                cause = f"Ads{where} sell over 10 times as often as they did. Check the purchases."
            return is_left_out[stretch], cause
    return is_left_out[stretch], None


def _logs(impressions: Impressions) -> Floats:
    starts, sizes = impressions.offsets[:-1], impressions.sizes
    means = [np.add.reduceat(getattr(impressions, name), starts) / sizes for name in FEATURES]
    return np.asarray(np.log(np.column_stack(means).clip(1e-9)))


def _stretches(segment: Ints) -> tuple[Ints, Ints]:
    """Each impression's stretch, and each stretch's segment."""
    order, counts = np.argsort(segment, kind="stable"), np.bincount(segment)
    place = np.empty(len(segment), np.int64)
    place[order] = places(segment[order])
    each = (counts // _STRETCH).clip(1)
    stretch = (each.cumsum() - each)[segment] + place * each[segment] // counts[segment]
    return stretch, np.repeat(np.arange(len(counts)), each)

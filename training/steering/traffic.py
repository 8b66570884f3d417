"""A window of a log, read in one pass: a bounded sample, and a few numbers for each impression."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.evaluation.outliers import find_outliers, stakes
from darwo.evaluation.shown_ads import DAY, ShownAds
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Ints, Mask, Model
from darwo.ranking.shown import shown_slates
from darwo.ranking.terms import as_trained
from darwo.tables.kernels import Hashes, hashes
from darwo.tables.log import Log

_SAMPLED_ROWS = 3_000_000
_EVIDENCE_ROWS = 6_000_000
_OTHERS_PER_BUYER = 4
"""In the case-control sample that the correction is fitted to."""
_STRAY_SHARE = 0.005


@dataclass(frozen=True)
class Traffic:
    keys: Hashes
    """For every impression in the window: `keys_of`."""
    times: Ints
    is_served: Mask
    """Whether one of the versions that were asked about served it."""
    purchases: Floats
    sample: Impressions
    """In order of time, with weights that stand for the whole window."""
    chance: Floats
    """For each impression of the sample: the probability with which it was drawn."""
    ads: ShownAds | None
    """Shown ads, where the log has positions and purchases."""
    ad_times: Ints
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, log: Log, model: Model, versions: Collection[str]) -> Self:
        """Without outliers, and without impressions that are dated far after all the others."""
        read_part = partial(cls._of, model, list(versions), max(log.rows, 1))
        parts = list(log.map(read_part, "Reading the log"))

        arrays = ("keys", "times", "is_served", "purchases", "chance", "ad_times")
        ads = [part.ads for part in parts if part.ads is not None]
        whole = cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays},
            sample=Impressions.concat([part.sample for part in parts]),
            ads=ShownAds.concat(ads) if ads else None,
            notes=(),
        )
        del parts, ads
        return whole._tidied(model)

    @property
    def sample_times(self) -> Ints:
        return times_of(self.sample)

    def without(self, is_left_out: Mask) -> Self:
        """Without these impressions of the sample, and the ads that were shown around then."""
        if not is_left_out.any():
            return self
        nearest = np.searchsorted(self.sample_times, self.ad_times).clip(max=len(is_left_out) - 1)
        return self._taking(np.flatnonzero(~is_left_out), ~is_left_out[nearest])

    @classmethod
    def _of(cls, model: Model, versions: list[str], log_rows: int, part: Impressions) -> Self:
        keys, (segment, _) = keys_of(part), part.segments
        # Half of the sample is spread evenly over the segments, so that small ones are seen.
        counts = np.bincount(segment)
        claim = (1 + len(part) / (len(counts) * counts[segment])) / 2
        rate = _SAMPLED_ROWS / log_rows
        chance = np.minimum(claim * rate if rate < 1 else np.ones(len(part)), 1)
        drawn = lottery(keys) < chance
        purchases, ads, ad_times = np.zeros(len(part)), None, np.empty(0, np.int64)
        if part.position is not None and part.purchased is not None:
            is_bought = (part.purchased > 0) & ~np.isnan(part.position)
            purchases = np.add.reduceat(is_bought, part.offsets[:-1], dtype=np.float64)
            is_buyer, rate = purchases > 0, _EVIDENCE_ROWS / log_rows
            boost = max(len(part) / (_OTHERS_PER_BUYER * max(is_buyer.sum(), 1)), 1)
            odds = np.minimum(np.where(is_buyer, boost * rate, rate), 1)
            ads, ad_times = _shown_ads(model, _drawn(part, lottery(keys) < odds, odds))
        sample = _drawn(part, drawn, chance)
        is_served = served_by(part, versions)
        return cls(keys, times_of(part), is_served, purchases, sample, chance[drawn], ads, ad_times)

    def _tidied(self, model: Model) -> Self:
        last = np.quantile(self.times, 1 - _STRAY_SHARE, method="lower") + DAY
        is_timely, times = self.times <= last, self.sample_times
        own_weights = replace(self.sample, sample_weight=self.sample.weights * self.chance)
        is_outlier, notes = find_outliers(
            pa.table(stakes(own_weights, model.placement.currency_rates))
        )
        if strays := np.count_nonzero(~is_timely):
            notes.append(f"Left out, as over a day later than the rest: {strays:,} impressions.")
        order = np.lexsort((keys_of(self.sample), times))
        return replace(
            self._taking(order[(~is_outlier & (times <= last))[order]], self.ad_times <= last),
            keys=self.keys[is_timely],
            times=self.times[is_timely],
            is_served=self.is_served[is_timely],
            purchases=self.purchases[is_timely],
            notes=tuple(notes),
        )

    def _taking(self, sampled: Ints, is_kept_ad: Mask) -> Self:
        return replace(
            self,
            sample=self.sample.take(sampled),
            chance=self.chance[sampled],
            ads=self.ads if self.ads is None or is_kept_ad.all() else self.ads.take(is_kept_ad),
            ad_times=self.ad_times[is_kept_ad],
        )


def times_of(impressions: Impressions) -> Ints:
    times = impressions.timestamp
    return np.zeros(len(impressions), np.int64) if times is None else times


def keys_of(impressions: Impressions) -> Hashes:
    """A hash of each impression's id and second, since some logs use an id again another day."""
    seconds = (times_of(impressions) // 1_000_000).astype(np.uint64)
    return hashes(impressions.impression_id) + seconds * np.uint64(0x9E3779B97F4A7C15)


def lottery(keys: Hashes) -> Floats:
    """Uniform in [0, 1), and the same for an impression whenever it is read."""
    return np.asarray((keys >> np.uint64(11)) / 2.0**53)


def served_by(impressions: Impressions, versions: Collection[str]) -> Mask:
    if impressions.model_version is None:
        return np.zeros(len(impressions), bool)
    return np.asarray(pc.is_in(impressions.model_version, pa.array(list(versions), pa.string())))


def as_told_apart(model: Model, impressions: Impressions) -> Impressions:
    """With the placement and marketplace under which the model looks up each one's prices."""
    segment, keys = impressions.segments
    known = list(map(as_trained(model), keys))
    if known == keys:
        return impressions
    placement, marketplace = (pa.array(labels).take(segment) for labels in zip(*known, strict=True))
    return replace(impressions, placement=placement, marketplace=marketplace)


def _drawn(part: Impressions, is_drawn: Mask, chance: Floats) -> Impressions:
    weighted = replace(part, sample_weight=part.weights / chance)
    return weighted if is_drawn.all() else weighted.take(np.flatnonzero(is_drawn))


def _shown_ads(model: Model, given: Impressions) -> tuple[ShownAds, Ints]:
    """Those that the model's filter keeps, each in the slot that it was shown in, and its time."""
    part = as_told_apart(model, given)
    segment, keys = part.segments
    slots = np.array([len(model.strip(name).slot_weights) for name, _ in keys], np.int64)
    slates, filtered = shown_slates(part, slots[segment]), part.filtered(model.quality_thresholds)
    if filtered is not part:
        passes = part.passes(model.quality_thresholds)
        slates = np.append(np.where(passes, passes.cumsum() - 1, -1), -1)[slates]
    return ShownAds.of(model, filtered, slates), times_of(part)[np.nonzero(slates >= 0)[0]]

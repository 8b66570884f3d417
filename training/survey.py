"""The first pass over a log: a few numbers for each impression, and the ads that were shown."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from darwo.evaluation.outliers import stakes
from darwo.evaluation.shown_ads import ShownAds
from darwo.feature_repo.history import SECOND, Observed
from darwo.ranking.columns import CANDIDATE_COLUMNS, CONTEXT_COLUMNS
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import MAX_SLOTS, Ints, Mask, Model
from darwo.ranking.shown import shown_counts, shown_slates
from darwo.tables.grouping import id_order_key
from darwo.tables.kernels import hashes
from darwo.tables.marketplaces import price_levels


@dataclass(frozen=True)
class Survey:
    index: pa.Table
    """A row for each impression."""
    observed: Observed | None
    """The profile of each impression that the filter left with candidates, if asked for."""
    ads: ShownAds | None
    """Those that the filter left, where the log has positions and purchases."""

    @classmethod
    def of(cls, today: Model, observe: bool, part: Impressions) -> Self:
        """`today` gives the filter, the currency rates, and the slots where positions are ranks."""
        timed = part.timestamp is not None
        if not timed:
            part = replace(part, timestamp=np.zeros(len(part), np.int64))
        filtered, ads, shown = part.filtered(today.quality_thresholds), None, np.zeros(len(part))
        if part.position is not None and part.purchased is not None:
            slates = _shown_before_filter(today, part, filtered)
            ads, shown = ShownAds.of(today, filtered, slates), (slates >= 0).sum(axis=1)
        index = {
            **stakes(part, today.placement.currency_rates),
            "time": pa.array(part.timestamp) if timed else pa.nulls(len(part), pa.int64()),
            "hash": hashes(part.impression_id),
            "digest": _digests(part),
            "size": part.sizes,
            "price": price_levels(part)["price"],
            "observed": filtered.sizes > 0,
            "ads": shown.astype(np.int8),
        }
        return cls(
            pa.table(index), Observed.of(filtered, today.placement) if observe else None, ads
        )

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        observed = [part.observed for part in parts if part.observed is not None]
        ads = [part.ads for part in parts if part.ads is not None]
        return cls(
            pa.concat_tables(part.index for part in parts),
            Observed.concat(observed) if observed else None,
            ShownAds.concat(ads) if ads else None,
        )

    def in_order_of_time(self, kept: Mask) -> Self:
        """Only these impressions. Ids order equal times, with 9 before 10.

        Without timestamps, they are taken to be a second apart.
        """
        index = self.index.append_column("order", id_order_key(self.index["id"]))
        keys = [(name, "ascending") for name in ("time", "order")]
        order = pc.sort_indices(index, keys).to_numpy().astype(np.int64)
        if index["time"].null_count:
            index = index.drop_columns("time").append_column(
                "time", pa.array(np.argsort(order) * SECOND)
            )
        order, observed, ads = order[kept[order]], self.observed, self.ads
        if observed is not None:
            is_observed = index["observed"].to_numpy()
            rows = np.flatnonzero(kept[is_observed])
            observed = replace(observed, timestamp=index["time"].to_numpy()[is_observed])
            if not kept.all():
                observed = Observed(*(_taken(one, rows) for one in vars(observed).values()))
        if ads is not None:
            counts = index["ads"].to_numpy().astype(np.int64)
            starts = (counts.cumsum() - counts)[order] - (counts[order].cumsum() - counts[order])
            ads = ads.take(np.repeat(starts, counts[order]) + np.arange(counts[order].sum()))
        return type(self)(index.take(order), observed, ads)


def _taken(column: Any, rows: Ints) -> Any:
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def _shown_before_filter(today: Model, part: Impressions, filtered: Impressions) -> Ints:
    """Rows of `filtered`, each in the slot that it was shown in."""
    segment, keys = part.segments
    assumed = np.array([len(today.strip(name).slot_weights) for name, _ in keys])[segment]
    slates = shown_slates(part, np.where(shown_counts(part) == part.sizes, assumed, MAX_SLOTS))
    slates = slates[:, : (slates >= 0).sum(axis=1).max(initial=0)]
    if filtered is part:
        return slates
    passes = part.passes(today.quality_thresholds)
    return np.append(np.where(passes, passes.cumsum() - 1, -1), -1)[slates]


def _digests(part: Impressions) -> NDArray[np.uint64]:
    """A hash of each impression's content, whatever the order of its rows."""

    def mixed(digest: NDArray[np.uint64], names: list[str]) -> NDArray[np.uint64]:
        for column in (getattr(part, name) for name in names):
            if column is not None:
                bits = column.view(np.uint64) if isinstance(column, np.ndarray) else hashes(column)
                digest = (digest ^ bits) * np.uint64(0x9E3779B97F4A7C15)
                digest ^= digest >> np.uint64(29)
        return digest

    rows = mixed(np.zeros(len(part.ptr), np.uint64), [one.name for one in CANDIDATE_COLUMNS])
    return mixed(np.add.reduceat(rows, part.offsets[:-1]), [one.name for one in CONTEXT_COLUMNS])

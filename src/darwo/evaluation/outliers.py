"""Impressions so extreme that one of them could decide a fit or a verdict."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from darwo.ranking.impressions import Impressions, look_up
from darwo.ranking.model import Mask

# An outlier has many times the stake of its segment's 95th percentile, and would also hold a
# share of the impressions that judge a model. Dear items that are common are no outliers.
_TIMES, _SHARE, _JUDGED = 20, 0.005, 15_000
_FEWEST_IN_SEGMENT = 30
# Wild prices may be so many that they set that percentile. They are known by their stake against
# the median, or by their price against the other candidates'.
_TIMES_MEDIAN, _TIMES_OTHERS = 10_000, 300
_HEAVIEST, _TIMES_HEAVIER = 10, 10
_NAMED = 3


def stakes(part: Impressions, currency_rates: Mapping[str, float]) -> dict[str, pa.Array]:
    """Columns for `find_outliers`: each impression's candidate with the most expected GMV."""
    expected, starts = part.ptr * part.price, part.offsets[:-1]
    most = np.maximum.reduceat(expected, starts)
    tops = np.flatnonzero(expected == np.repeat(most, part.sizes))
    top = tops[np.searchsorted(tops, starts)]
    columns = {
        "id": part.impression_id,
        "placement": part.placement,
        "marketplace": part.marketplace,
        "weight": part.weights,
        "most_gmv": most * look_up(part.marketplace, currency_rates, 1.0),
        "most_ptr": np.maximum.reduceat(part.ptr, starts),
        "top_item": part.item_id.take(top),
        "top_price": part.price[top],
        "usual_price": np.exp(np.add.reduceat(np.log(part.price.clip(0.01)), starts) / part.sizes),
    }
    return {name: pa.array(column) for name, column in columns.items()}


def find_outliers(index: pa.Table) -> tuple[Mask, list[str]]:
    """Which impressions to leave out, and a note that names the worst."""
    frame = index.select(["placement", "marketplace", "most_gmv", "most_ptr"]).to_pandas()
    segments = frame.groupby(["placement", "marketplace"])
    is_large = segments["most_gmv"].transform("size").to_numpy() >= _FEWEST_IN_SEGMENT
    segment, weight = segments.ngroup().to_numpy(), index["weight"].to_numpy()

    median = segments["most_gmv"].transform("median").where(is_large, frame["most_gmv"].median())
    times = frame["most_gmv"] / median.where(median > 0, np.inf)
    dearer = index["top_price"].to_numpy() / index["usual_price"].to_numpy()
    is_wild = (times > _TIMES_MEDIAN) | ((times > _TIMES) & (dearer > _TIMES_OTHERS))

    def over_limit(name: str) -> pd.Series:
        tame = frame[name].mask(is_wild, frame[name].median())
        own, whole = _limits(tame, segment), _limits(tame, 0 * segment)
        limit = np.where(is_large, own, whole)
        return frame[name] / np.where(limit > 0, limit, np.inf)

    heavy = _TIMES_HEAVIER * np.sort(weight)[-_HEAVIEST:][0]
    excess = np.column_stack([over_limit("most_gmv"), over_limit("most_ptr"), weight / heavy])
    excess[is_wild, 0] = excess[is_wild, 0].clip(2)
    worst = excess.max(axis=1)
    is_outlier = worst > 1
    if not is_outlier.any():
        return is_outlier, []
    named = np.argsort(-worst, kind="stable")[: min(_NAMED, is_outlier.sum())]
    causes = (
        "item {top_item!r} at a price of {top_price:,.2f}",
        "a ptr of {most_ptr:g}",
        "a sample_weight of {weight:g}",
    )
    examples = "; ".join(
        f"impression {row['id']!r} has " + causes[cause].format(**row)
        for row, cause in zip(
            index.take(named).to_pylist(), excess[named].argmax(axis=1), strict=True
        )
    )
    count = int(is_outlier.sum())
    what = "1 impression is" if count == 1 else f"{count:,} impressions are"
    return is_outlier, [
        f"{what} far beyond the rest, and left out of fits and verdicts: {examples}."
    ]


def _limits(stake: pd.Series, group: np.typing.ArrayLike) -> np.typing.NDArray[np.float64]:
    usual = _TIMES * stake.groupby(group).transform("quantile", 0.95, interpolation="lower")
    within = stake.clip(upper=usual).groupby(group)
    share = _SHARE * within.transform("mean") * within.transform("size").clip(upper=_JUDGED)
    return np.asarray(np.maximum(usual, share))

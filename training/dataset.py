"""A log, streamed into an earlier part to fit on and a later part to judge on.

The first pass keeps a few numbers for each impression. The second fetches a bounded sample of
each part, picked by a hash of the id, so the result does not depend on how the files are laid out.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from darwo.feature_repo.history import SECOND, Observed
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Ints
from darwo.settings.schema import Settings
from darwo.tables.kernels import hashes
from darwo.tables.log import open_log
from darwo.tables.marketplaces import price_levels
from darwo.training.problem import placement_of

# For each part. The sampling error of a lift is then under 0.1 points, well inside the gate.
_MOST_IMPRESSIONS = 50_000
_MOST_CANDIDATES = 8_000_000


@dataclass(frozen=True)
class Dataset:
    """`fit` and `holdout` are unfiltered and in order of time."""

    fit: Impressions
    holdout: Impressions
    observed: Observed | None
    """The profile of every impression, if asked for."""
    fingerprint: str
    impressions: int
    candidates: int


def load_dataset(
    source: str, settings: Settings, scheduler: str | None = None, *, observe: bool = False
) -> Dataset:
    with open_log(source, settings, scheduler) as log:
        surveys = list(log.map(partial(_survey, settings, observe), "Checking the log"))
        levels = [index.select(["marketplace", "price"]) for index, _ in surveys]
        log.check_for_training(levels, settings).report(log.names)
        index, observed = _in_order_of_time(surveys)
        del surveys
        count = len(index)
        split = min(max(round(count * (1 - settings.holdout_share)), 1), count - 1)
        fit, holdout = _sample(index[:split]), _sample(index[split:])
        wanted = np.concatenate([part["hash"].to_numpy() for part in (fit, holdout)])
        fetched = list(log.map(partial(_fetch, wanted), "Sampling the log"))
    return Dataset(
        fit=_gather(fetched, fit),
        holdout=_gather(fetched, holdout),
        observed=observed,
        fingerprint=f"{index['digest'].to_numpy().sum():016x}",
        impressions=count,
        candidates=int(index["size"].to_numpy().sum()),
    )


def _survey(
    settings: Settings, observe: bool, part: Impressions
) -> tuple[pa.Table, Observed | None]:
    timed = part.timestamp is not None
    if not timed:
        part = replace(part, timestamp=np.zeros(len(part), np.int64))
    filtered = part.filtered(settings.quality_thresholds) if observe else part
    index = {
        "time": pa.array(part.timestamp) if timed else pa.nulls(len(part), pa.int64()),
        "length": pc.binary_length(part.impression_id),
        "id": part.impression_id,
        "hash": hashes(part.impression_id),
        "digest": _digests(part),
        "size": part.sizes,
        "marketplace": part.marketplace,
        "price": price_levels(part)["price"],
        "shown": filtered.sizes > 0,
    }
    return pa.table(index), Observed.of(filtered, placement_of(settings)) if observe else None


def _digests(part: Impressions) -> NDArray[np.uint64]:
    """A hash of each impression's content, whatever the order of its rows."""

    def mixed(first: NDArray[np.uint64], *others: NDArray[np.generic] | None) -> NDArray[np.uint64]:
        for column in others:
            if column is not None:
                first = (first ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
                first ^= first >> np.uint64(29)
        return first

    rows = mixed(hashes(part.item_id), *part.numbers[:3], part.fee_rate, part.quality)
    context = (part.impression_id, part.marketplace, part.category, part.seed_item_id)
    return mixed(np.add.reduceat(rows, part.offsets[:-1]), part.timestamp, *map(hashes, context))


def _in_order_of_time(
    surveys: list[tuple[pa.Table, Observed | None]],
) -> tuple[pa.Table, Observed | None]:
    """Ids order equal times, with 9 before 10. Without timestamps, a second apart is assumed."""
    index = pa.concat_tables(index for index, _ in surveys)
    keys = [(name, "ascending") for name in ("time", "length", "id")]
    order = pc.sort_indices(index, keys).to_numpy()
    parts = [observed for _, observed in surveys if observed is not None]
    observed = Observed.concat(parts) if parts else None
    if index["time"].null_count:
        times: Ints = np.argsort(order) * SECOND
        index = index.set_column(0, "time", pa.array(times))
        observed = observed and replace(observed, timestamp=times[index["shown"].to_numpy()])
    return index.take(order), observed


def _sample(index: pa.Table) -> pa.Table:
    lottery = np.argsort(index["hash"].to_numpy(), kind="stable")[:_MOST_IMPRESSIONS]
    fits = index["size"].to_numpy()[lottery].cumsum() <= _MOST_CANDIDATES
    return index.take(np.sort(lottery[fits]))


def _fetch(wanted: NDArray[np.uint64], part: Impressions) -> Impressions:
    return part.take(np.flatnonzero(np.isin(hashes(part.impression_id), wanted))).sorted_by_item()


def _gather(parts: list[Impressions], index: pa.Table) -> Impressions:
    ids = index["id"].combine_chunks()
    own = [part.take(np.flatnonzero(pc.is_in(part.impression_id, ids))) for part in parts]
    whole = Impressions.concat(own)
    del own
    order = pc.index_in(ids, whole.impression_id).to_numpy()
    return replace(whole.take(order), timestamp=index["time"].to_numpy())

"""Bounded samples of a log, picked by a hash of the id so that file layout does not matter."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from darwo.ranking.impressions import Impressions, places, segments_of
from darwo.tables.kernels import hashes

# For each sample. The sampling error of a lift is then under 0.1 points, well inside the gate.
MOST_IMPRESSIONS = 50_000
MOST_CANDIDATES = 8_000_000


def sample(index: pa.Table) -> pa.Table:
    """Rows of an index with a row for each impression, in their order, with `weight` scaled up.

    Half the sample is spread over the segments in proportion to their size, and half evenly, so
    that a small marketplace in a large log can still be calibrated and judged.
    """
    sizes, lottery = index["size"].to_numpy(), index["hash"].to_numpy()
    if len(index) <= MOST_IMPRESSIONS and sizes.sum() <= MOST_CANDIDATES:
        return index
    segment, _ = segments_of(
        *(index[name].combine_chunks() for name in ("placement", "marketplace"))
    )
    counts, order = np.bincount(segment), np.lexsort((lottery, segment))
    claim = counts / len(index) + 1 / len(counts)
    turn = np.argsort((places(segment[order]) + 0.5) / claim[segment[order]], kind="stable")
    picked = order[turn][:MOST_IMPRESSIONS]
    picked = np.sort(picked[sizes[picked].cumsum() <= MOST_CANDIDATES])
    stands_for = counts / np.bincount(segment[picked], minlength=len(counts)).clip(1)
    weight = index["weight"].to_numpy()[picked] * stands_for[segment[picked]]
    return index.take(picked).drop_columns("weight").append_column("weight", pa.array(weight))


def fetch(wanted: NDArray[np.uint64], part: Impressions) -> Impressions:
    """The part's impressions whose ids have these hashes."""
    return part.take(np.flatnonzero(np.isin(hashes(part.impression_id), wanted))).sorted_by_item()


def gather(parts: list[Impressions], index: pa.Table) -> Impressions:
    """The index's impressions, in its order, with its times and weights."""
    ids = index["id"].combine_chunks()
    own = [part.take(np.flatnonzero(pc.is_in(part.impression_id, ids))) for part in parts]
    whole = Impressions.concat(own)
    del own
    order, weight = pc.index_in(ids, whole.impression_id).to_numpy(), index["weight"].to_numpy()
    return replace(
        whole.take(order),
        timestamp=index["time"].to_numpy(),
        sample_weight=weight,
    )

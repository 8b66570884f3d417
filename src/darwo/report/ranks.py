"""Where every candidate stands under a policy's terms, past the end of the slate too."""

import numpy as np

from darwo.ranking.batch import Batch, batch_of, impression_at, rows_at
from darwo.ranking.decisions import Decisions
from darwo.ranking.jit import kernel
from darwo.ranking.model import Floats, Ints, Model
from darwo.ranking.slate import score


def ranks(decisions: Decisions, model: Model) -> Ints:
    """Each row's rank in its impression, from 1. Rows must be in order of item id, for ties."""
    impressions = decisions.impressions
    scores = _scores(batch_of(model, impressions), decisions.weight.copy(), decisions.bonus.copy())
    ranked, sizes = np.empty(len(scores), np.int64), impressions.sizes
    # Impressions of one size sort as the rows of a matrix, far faster than all rows by three keys.
    for size in np.unique(sizes):
        rows = impressions.offsets[:-1][sizes == size, None] + np.arange(size)
        keys = -scores[rows]
        order = np.argsort(keys)
        tied = (np.diff(np.take_along_axis(keys, order, axis=1)) == 0).any(axis=1)
        order[tied] = np.lexsort((-impressions.ptr[rows[tied]], keys[tied]))
        ranked[np.take_along_axis(rows, order, axis=1)] = np.arange(1, size + 1)
    return ranked


@kernel
def _scores(batch: Batch, weight: Floats, bonus: Floats) -> Floats:
    scores = np.empty(len(batch.ptr))
    for i in range(len(weight)):
        table, first = impression_at(batch, i)[0], rows_at(batch, i).start
        for row in range(len(table)):
            scores[first + row] = score(table, row, weight[i], bonus[i])
    return scores

"""The work on one partition of a log. It runs alike in a thread and on a Dask worker.

An impression that lies in several partitions is spilled: its rows go to working files, in buckets
by the hash of its id, and one bucket of every such file makes it whole. A grouped log spills one
impression where two partitions meet, and a shuffled log spills them all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import LOG_COLUMNS, Column
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.settings.reading import ReadingSettings
from darwo.tables import scratch
from darwo.tables.cells import Cells
from darwo.tables.chunks import Partition
from darwo.tables.findings import Findings
from darwo.tables.formats import reading
from darwo.tables.grouping import impressions_of, last_answers, within_limit
from darwo.tables.kernels import Hashes, among, hashes
from darwo.tables.runs import Runs, runs_of
from darwo.tables.sources import Location
from darwo.tables.window import Window

Function = Callable[[Impressions], Any]

_CACHED_ROWS = 1 << 17
"""Rows are reordered in blocks that fit the processor's cache."""


@dataclass(frozen=True)
class ReadingPlan:
    """What is known of the log as a whole."""

    reading: ReadingSettings
    partition_rows: int
    window: Window | None = None
    rows: int = 0
    optional: Sequence[str] = ()
    buckets: int = 0


class Scanned(NamedTuple):
    findings: Findings
    impressions: int = 0
    results: Sequence[Any] = ()
    """The function's one result, if it ran."""
    spill: Location | None = None


def scan(
    partition: Partition,
    plan: ReadingPlan,
    shared: Hashes | None,
    spill: Location | None,
    function: Function | None,
) -> Scanned:
    """Run the function on the partition's whole impressions, and spill the rest if asked to.

    `shared` holds the ids that other partitions have too. None stands for all.
    """
    findings = Findings()
    chunks = loaded(partition, LOG_COLUMNS, plan, findings, coded=shared is not None)
    parts = [runs for c in chunks if (runs := runs_of(c, plan.optional, plan.reading, findings))]
    if not parts:
        return Scanned(findings)
    runs = last_answers(Runs.concat(parts), findings)
    del parts
    ids = hashes(runs.ids)
    keep = within_limit(runs, ids, findings)
    spilled = keep if shared is None else keep & among(ids, shared)
    if spill := spill if spilled.any() else None:
        _spill(spill, runs.kept(spilled), ids[spilled], plan.buckets)
    return _finish(runs.kept(keep & ~spilled), plan, findings, function)._replace(spill=spill)


def scan_bucket(
    spills: Sequence[Location], bucket: int, plan: ReadingPlan, function: Function | None
) -> Scanned:
    """Run the function on one bucket of spilled impressions."""
    batches = [scratch.read_batch(spill, bucket) for spill in spills]
    return _finish(Runs.from_rows(pa.Table.from_batches(batches)), plan, Findings(), function)


def loaded(
    partition: Partition,
    columns: Sequence[Column],
    plan: ReadingPlan,
    findings: Findings,
    coded: bool,
) -> Iterator[Cells]:
    """The rows that may be in the window."""
    for chunk in partition:
        with reading(chunk.file_index, findings):
            cells = chunk.load([column.name for column in columns], coded)
            if len(cells := plan.window.rows(cells, plan.reading) if plan.window else cells):
                yield cells


def _finish(
    runs: Runs, plan: ReadingPlan, findings: Findings, function: Function | None
) -> Scanned:
    if not len(runs):
        return Scanned(findings)
    impressions = impressions_of(runs, findings)
    impressions = plan.window.impressions(impressions) if plan.window else impressions
    results = [function(impressions)] if function and impressions and not findings.faulty else []
    return Scanned(findings, len(impressions), results)


def _spill(location: Location, runs: Runs, ids: Hashes, buckets: int) -> None:
    # The high bits, so that a sample by the low ones is spread over all buckets.
    keys = ((ids >> np.uint64(32)) % np.uint64(buckets)).astype(np.int32).repeat(runs.sizes)
    pieces: list[list[pa.RecordBatch]] = [[] for _ in range(buckets)]
    for block in runs.to_rows().combine_chunks().to_batches(_CACHED_ROWS):
        own, keys = keys[: len(block)], keys[len(block) :]
        in_order = block.take(pc.sort_indices(own))
        ends = offsets_of(np.bincount(own, minlength=buckets)).tolist()
        for piece, (start, end) in zip(pieces, pairwise(ends), strict=True):
            piece.append(in_order.slice(start, end - start))
    batches = [pa.concat_batches(piece) for piece in pieces]
    # Shuffled rows compress poorly, and on a local disk it would be a quarter of all the work.
    scratch.write(location, batches, compress=not location.is_local)

"""The work on one partition of a log. It runs alike in a thread and on a Dask worker.

A partition is about a million neighbouring rows. An impression that lies in several partitions is
spilled: its rows go to working files, in buckets by the hash of its id, and one bucket of every
such file makes it whole. A grouped log spills one impression where two partitions meet, and a
shuffled log spills them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import IMPRESSION_ID, LOG_COLUMNS, TIMESTAMP, Column
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.settings.reading import ReadingSettings
from darwo.tables import scratch
from darwo.tables.cells import Cells, is_decision_log
from darwo.tables.columns import Wanted
from darwo.tables.findings import ORIGIN, Findings, file_and_row
from darwo.tables.formats import read_cells, reading
from darwo.tables.grouping import impressions_of, last_answers, within_limit
from darwo.tables.kernels import NO_IDS, Hashes, among, distinct, hashes
from darwo.tables.parquet import RowGroups, is_parquet, row_groups
from darwo.tables.runs import Runs, run_offsets, runs_of
from darwo.tables.sources import File, Frame, Location
from darwo.tables.values import converted, filled, shown_date_orders
from darwo.tables.window import Window, latest_time

Function = Callable[[Impressions], Any]

_CACHED_ROWS = 1 << 17
"""Rows are reordered in blocks that fit the processor's cache."""


@dataclass(frozen=True)
class Staged:
    """Rows that were copied to a working file, as their own file can only be read in order."""

    file_index: int
    rows: int
    columns: set[str]
    is_decision_log: bool
    location: Location

    def load(self, names: Sequence[str], coded: bool) -> Cells:
        return scratch.read(self.location, [*names, ORIGIN])


Chunk = RowGroups | Staged
Partition = list[Chunk]
"""One chunk of a large file, or several small files."""


@dataclass(frozen=True)
class LogPlan:
    """What is known of the log as a whole."""

    reading: ReadingSettings
    window: Window | None = None
    optional: Sequence[str] = ()
    buckets: int = 0


@dataclass
class Survey:
    """What must be known of every partition before any is read in full."""

    findings: Findings = field(default_factory=Findings)
    rows: int = 0
    runs: int = 0
    ids: Hashes = field(default_factory=NO_IDS.copy)
    filled: set[str] = field(default_factory=set)
    date_orders: set[str] = field(default_factory=set)
    latest: float = 0


class Scanned(NamedTuple):
    findings: Findings
    impressions: int
    results: list[Any]
    """The function's one result, if it ran."""


def split(
    files: Sequence[File | Frame], wanted: Wanted, folder: Location, rows: int
) -> tuple[Findings, list[Chunk]]:
    """Chunks of about `rows`. Several files are copied into one, to be opened only once."""
    findings, file = Findings(), files[0]
    scratch.check_open(folder)
    if isinstance(file, File) and len(files) == 1:
        with reading(file.index, findings):
            if is_parquet(file) and (found := row_groups(file, wanted, findings, rows)) is not None:
                return findings, [*found]
    chunks: list[Chunk] = []
    if not findings.faulty:
        batches = (cells for one in files for cells in read_cells(one, wanted, findings))
        for cells in _joined(batches, rows, folder):
            location = folder / f"cells-{file.index}-{len(chunks)}"
            scratch.write(location, [cells])
            index, _ = file_and_row(cells[ORIGIN][0].as_py())
            columns = set(cells.column_names)
            chunks.append(Staged(index, len(cells), columns, is_decision_log(cells), location))
    return findings, chunks


def survey(partition: Partition, plan: LogPlan, columns: Sequence[Column]) -> Survey:
    """Reads the timestamps and these columns. Ids are hashed if they are among them."""
    found, ids = Survey(), [NO_IDS]
    for cells in _loaded(
        partition, [TIMESTAMP, *columns], plan, found.findings, coded=IMPRESSION_ID in columns
    ):
        found.rows += len(cells)
        found.filled |= filled(cells, [c for c in columns if not c.required])
        starts = run_offsets(cells)[:-1]
        heads = cells.take(starts) if len(starts) < len(cells) else cells
        found.runs += len(heads)
        found.date_orders |= shown_date_orders(heads, [TIMESTAMP])
        if not columns:
            found.latest = max(found.latest, latest_time(heads, plan.reading))
        if IMPRESSION_ID.name in heads.column_names:
            text = converted(heads, [IMPRESSION_ID], plan.reading, Findings())[IMPRESSION_ID.name]
            ids += map(hashes, text.chunks)
    found.ids = distinct(np.concatenate(ids))
    return found


def scan(
    partition: Partition,
    plan: LogPlan,
    shared: Hashes | None,
    spill: Location | None,
    function: Function | None,
) -> Scanned:
    """Run the function on the partition's whole impressions, and spill the rest if asked to.

    `shared` holds the ids that other partitions have too. None stands for all.
    """
    findings = Findings()
    loaded = _loaded(partition, LOG_COLUMNS, plan, findings, coded=shared is not None)
    parts = [runs for c in loaded if (runs := runs_of(c, plan.optional, plan.reading, findings))]
    if not parts:
        if spill:
            scratch.write(spill, [pa.table({})])
        return Scanned(findings, 0, [])
    runs = last_answers(Runs.concat(parts), findings)
    del parts
    ids = hashes(runs.ids)
    keep = within_limit(runs, ids, findings)
    is_shared = np.ones(len(ids), np.bool_) if shared is None else among(ids, shared)
    if spill:
        _spill(spill, runs.kept(keep & is_shared), ids[keep & is_shared], plan.buckets)
    return _finish(runs.kept(keep & ~is_shared), plan, findings, function)


def scan_bucket(
    spills: Sequence[Location], bucket: int, plan: LogPlan, function: Function | None
) -> Scanned:
    """Run the function on one bucket of spilled impressions."""
    batches = [batch for spill in spills for batch in scratch.read_batch(spill, bucket)]
    if not batches:
        return Scanned(Findings(), 0, [])
    return _finish(Runs.from_rows(pa.Table.from_batches(batches)), plan, Findings(), function)


def _loaded(
    partition: Partition, columns: Sequence[Column], plan: LogPlan, findings: Findings, coded: bool
) -> Iterator[Cells]:
    """The rows that may be in the window."""
    for chunk in partition:
        with reading(chunk.file_index, findings):
            cells = chunk.load([column.name for column in columns], coded)
            if len(cells := plan.window.rows(cells, plan.reading) if plan.window else cells):
                yield cells


def _finish(runs: Runs, plan: LogPlan, findings: Findings, function: Function | None) -> Scanned:
    if not len(runs):
        return Scanned(findings, 0, [])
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
    batches = [pa.concat_batches(piece) for piece in pieces if piece]
    # Shuffled rows compress poorly, and on a local disk it would be a quarter of all the work.
    scratch.write(location, batches or [pa.table({})], compress=not location.is_local)


def _joined(batches: Iterable[Cells], rows: int, folder: Location) -> Iterator[Cells]:
    """Batches joined into chunks. In JSON, the next batch may have other columns or types."""
    held: list[Cells] = []
    for cells in filter(len, batches):
        scratch.check_open(folder)  # So that Ctrl-C need not wait for the end of the file.
        differs = held and not cells.schema.equals(held[0].schema, check_metadata=True)
        if differs or sum(map(len, held)) >= rows:
            yield pa.concat_tables(held)
            held = []
        held.append(cells)
    if held:
        yield pa.concat_tables(held)

"""The work on one piece of a log. It runs alike in a thread and on a Dask worker.

A piece is about a million neighbouring rows of one file. An impression that is in several pieces
is a *stray*: its runs go to a working file, sorted into buckets by the hash of its id, so that one
bucket of every such file makes it whole. A grouped log has a stray where two pieces meet, and in
a shuffled log every impression is one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.errors import StoreError
from darwo.ranking.columns import IMPRESSION_ID, LOG_COLUMNS, TIMESTAMP, Column
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.settings.reading import ReadingSettings
from darwo.tables import scratch
from darwo.tables.cells import Cells, whole
from darwo.tables.columns import Wanted
from darwo.tables.findings import ORIGIN, Findings
from darwo.tables.formats import read_cells, reading
from darwo.tables.grouping import (
    NO_RUNS,
    Runs,
    impressions_of,
    kept,
    run_offsets,
    runs_of,
    within_limit,
)
from darwo.tables.kernels import NO_IDS, Hashes, among, distinct, hashes
from darwo.tables.parquet import RowGroups, is_parquet, row_groups
from darwo.tables.sources import File, Frame, Location
from darwo.tables.values import as_text, filled, shown_date_orders

Function = Callable[[Impressions], Any]
Outcome = tuple[Findings, int, list[Any]]
"""What was found, in how many impressions, and the function's result if it ran."""


@dataclass(frozen=True)
class Staged:
    """A piece that was copied to a working file, as its own file can only be read in order."""

    file: File | Frame
    location: Location

    def load(self, names: Sequence[str]) -> Cells:
        with self.location.open() as raw:
            stored = pa.ipc.open_file(raw).schema.names
            fields = [i for i, name in enumerate(stored) if name in (*names, ORIGIN)]
            options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
            return pa.ipc.open_file(raw, options=options).read_all()


Piece = RowGroups | Staged


@dataclass(frozen=True)
class Survey:
    """What must be known of every piece before any is read in full."""

    rows: int
    ids: Hashes
    filled: set[str]
    date_orders: set[str]


@dataclass(frozen=True)
class LogPlan:
    """What is known of the log as a whole."""

    optional: list[str]
    reading: ReadingSettings
    buckets: int


def split(
    file: File | Frame, wanted: Wanted, folder: Location, rows: int
) -> tuple[Findings, list[Piece], set[str]]:
    """The file's pieces, and the columns that it has."""
    findings = Findings()
    scratch.check_open(folder)
    with reading(file, findings):
        if (
            isinstance(file, File)
            and is_parquet(file)
            and (groups := row_groups(file, wanted, findings, rows)) is not None
        ):
            selections = [piece.selection for piece in groups[:1]]
            return findings, [*groups], {n for s in selections for n in s.positions | s.constants}
    pieces: list[Piece] = []
    columns = set()
    if not findings.faulty:
        for cells in _gathered(read_cells(file, wanted, findings), rows, folder):
            location = folder / f"cells-{file.index}-{len(pieces)}"
            _write(location, cells.schema, cells.unify_dictionaries().to_batches())
            pieces.append(
                Staged(replace(file, table=None) if isinstance(file, Frame) else file, location)
            )
            columns |= set(cells.column_names)
    return findings, pieces, columns


def survey(piece: Piece, unseen: Sequence[Column]) -> tuple[Findings, Survey]:
    findings = Findings()
    with reading(piece.file, findings):
        cells = piece.load([IMPRESSION_ID.name, TIMESTAMP.name, *(c.name for c in unseen)])
        heads = cells.take(run_offsets(cells)[:-1])
        names = heads.column_names
        ids = as_text((heads if IMPRESSION_ID.name in names else NO_RUNS)[IMPRESSION_ID.name])
        orders = shown_date_orders(heads, [TIMESTAMP])
        return findings, Survey(len(cells), distinct(hashes(ids)), filled(cells, unseen), orders)
    return findings, Survey(0, NO_IDS, set(), set())


def visit(
    piece: Piece,
    plan: LogPlan,
    strays: Hashes | None,
    spill: Location | None,
    function: Function | None,
) -> Outcome:
    """Run the function on the piece's whole impressions, and spill the rest if asked to.

    With `strays` None, every impression is taken for one.
    """
    findings = Findings()
    cells = None
    with reading(piece.file, findings):
        cells = piece.load([column.name for column in LOG_COLUMNS])
    runs = NO_RUNS if cells is None else runs_of(cells, plan.optional, plan.reading, findings)
    del cells
    if len(runs):
        runs = within_limit(runs, findings)
    ids = hashes(whole(runs[IMPRESSION_ID.name]))
    is_stray = np.ones(len(ids), np.bool_) if strays is None else among(ids, strays)
    if spill:
        _spill(spill, kept(runs, is_stray), ids[is_stray], plan.buckets)
    return _finish(kept(runs, ~is_stray), findings, function)


def gather(spills: Sequence[Location], bucket: int, function: Function | None) -> Outcome:
    """Run the function on one bucket of strays."""
    batches = []
    for spill in spills:
        with spill.open() as raw:
            reader = pa.ipc.open_file(raw, options=pa.ipc.IpcReadOptions(use_threads=False))
            batches += [reader.get_batch(bucket)] if reader.num_record_batches else []
    runs = pa.Table.from_batches(batches).combine_chunks() if batches else NO_RUNS
    return _finish(runs, Findings(), function)


def _finish(runs: Runs, findings: Findings, function: Function | None) -> Outcome:
    if not len(runs):
        return findings, 0, []
    impressions = impressions_of(runs, findings)
    results = [] if findings.faulty or function is None else [function(impressions)]
    return findings, len(impressions), results


def _spill(location: Location, runs: Runs, ids: Hashes, buckets: int) -> None:
    batches = []
    if len(runs):
        # The high bits, so that a sample by the low ones is spread over all buckets.
        bucket = ((ids >> np.uint64(32)) % np.uint64(buckets)).astype(np.int32)
        (batch,) = runs.take(pc.sort_indices(bucket)).combine_chunks().to_batches()
        ends = offsets_of(np.bincount(bucket, minlength=buckets))
        batches = [batch.slice(start, end - start) for start, end in pairwise(ends)]
    _write(location, runs.schema, batches)


def _gathered(batches: Iterable[Cells], rows: int, folder: Location) -> Iterator[Cells]:
    """Batches joined into pieces. In JSON, the next batch may have other columns or types."""
    held: list[Cells] = []
    for cells in filter(len, batches):
        scratch.check_open(folder)  # So that Ctrl-C need not wait for the end of the file.
        if held and (cells.schema != held[0].schema or sum(map(len, held)) >= rows):
            yield pa.concat_tables(held)
            held = []
        held.append(cells)
    if held:
        yield pa.concat_tables(held)


def _write(location: Location, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    try:
        with location.open("wb") as raw, pa.ipc.new_file(raw, schema, options=options) as writer:
            for batch in batches:
                writer.write_batch(batch)
    except OSError as error:
        reason = error.strerror or error
        raise StoreError(f"Cannot write {location.path}: {reason}. {scratch.REMEDY}") from None

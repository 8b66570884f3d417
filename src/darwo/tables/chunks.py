"""A log's files, cut or joined into partitions of about a million neighbouring rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from darwo import progress
from darwo.tables import dated, scratch
from darwo.tables.cells import Cells, Chunk
from darwo.tables.columns import Wanted
from darwo.tables.findings import ORIGIN, Findings, file_and_row
from darwo.tables.formats import read_cells, reading
from darwo.tables.parquet import is_parquet, row_groups
from darwo.tables.sources import File, Frame, Location
from darwo.tables.workers import Workers

Partition = list[Chunk]
Group = Sequence[File | Frame]
"""Files that one task opens."""

_MOST_FILES = 256


def grouped(files: Group) -> list[Group]:
    """Each file alone, but for a decision log's small ones."""
    small = list(filter(dated.is_small, files))
    groups: list[Group] = [[file] for file in files if not dated.is_small(file)]
    return groups + [small[at : at + _MOST_FILES] for at in range(0, len(small), _MOST_FILES)]


def partitioned(
    groups: list[Group],
    wanted: Wanted,
    rows: int,
    pool: Workers,
    folder: Location,
    findings: Findings,
) -> list[Partition]:
    partitions: list[Partition] = []
    held = 0
    with progress.step("Opening the log", len(groups)) as advance:
        for found, chunks in pool.run(partial(_split, one, wanted, rows, folder) for one in groups):
            findings.update(found)
            for chunk in chunks:
                held += chunk.rows
                if not partitions or held > rows or len(partitions[-1]) == _MOST_FILES:
                    partitions.append([])
                    held = chunk.rows
                partitions[-1].append(chunk)
            advance(1)
    return partitions


def _split(
    files: Group, wanted: Wanted, rows: int, folder: Location
) -> tuple[Findings, list[Chunk]]:
    """What cannot be read in place, a few rows at a time, is copied to working files."""
    findings, file = Findings(), files[0]
    scratch.check_open(folder)
    if isinstance(file, File) and len(files) == 1:
        with reading(file.index, Findings()):  # A fault shows again below.
            if is_parquet(file) and (found := row_groups(file, wanted, findings, rows)) is not None:
                return findings, found
    chunks: list[Chunk] = []
    batches = (cells for one in files for cells in read_cells(one, wanted, findings))
    for cells in _joined(batches, rows, folder):
        location = folder / f"cells-{file.index}-{len(chunks)}"
        scratch.write(location, [cells])
        index, _ = file_and_row(cells[ORIGIN][0].as_py())
        chunks.append(Chunk(index, len(cells), cells.schema, partial(_load, location)))
    return findings, chunks


def _load(location: Location, names: list[str], _coded: bool) -> Cells:
    return scratch.read(location, [*names, ORIGIN])


def _joined(batches: Iterable[Cells], rows: int, folder: Location) -> Iterator[Cells]:
    """In JSON, or in another file, the next batch may have other columns or types."""
    held: list[Cells] = []
    for cells in filter(len, batches):
        scratch.check_open(folder)  # So that Ctrl-C need not wait for the end of the file.
        differs = held and not cells.schema.equals(held[0].schema, check_metadata=True)
        if differs or sum(map(len, held)) >= rows:
            yield pa.concat_tables(held).combine_chunks()
            held = []
        held.append(cells)
    if held:
        yield pa.concat_tables(held).combine_chunks()

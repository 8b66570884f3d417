"""A model's decision for every impression of a log, as a file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath

import duckdb
import pyarrow as pa
import pyarrow.dataset

from darwo.errors import InputError, StoreError
from darwo.frameworks import cause_of
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Model
from darwo.settings.schema import Settings
from darwo.tables.columns import for_scoring
from darwo.tables.findings import Findings
from darwo.tables.grouping import id_order_key
from darwo.tables.listing import list_files
from darwo.tables.log import Log, open_log
from darwo.tables.sources import File, Location, PathOrUrl, Source, members, shown
from darwo.tables.write import write_table, writer_for

_KEY = "id_order"


def check_target(source: Source, target: PathOrUrl) -> None:
    """Refuse, before any work, a target that has no known format or that would spoil the log."""
    writer_for(target)
    written = Location.of(target).resolved
    if written.is_local:
        nearest = next(folder for folder in Path(written.path).parents if folder.exists())
        if not os.access(nearest, os.W_OK) or not nearest.is_dir():
            raise InputError(f"Cannot write to {nearest}. Write somewhere else.")
    if written.is_in_bucket:
        bucket = written.path.partition("/")[0]
        try:
            with suppress(PermissionError):  # One may be allowed to write and not to look.
                written.fs.info(bucket)
        except Exception as error:  # Each file system has errors of its own.
            reason = "there is no such bucket" if isinstance(error, FileNotFoundError) else ""
            raise InputError(
                f"Cannot write {shown(target)}: {reason or type(error).__name__}. Check the URL."
            ) from None
    own = [Location.of(one) for one in members(source) if isinstance(one, str | os.PathLike)]
    own += [file.location for file in list_files(source, Findings()) if isinstance(file, File)]
    for read in (location.resolved for location in own):
        if read.fs == written.fs and PurePosixPath(written.path).is_relative_to(read.path):
            raise InputError(
                f"{shown(target)} is the log, or is inside its folder. Write somewhere else."
            )


def score_log(
    model: Model,
    version: str,
    source: Source,
    target: PathOrUrl,
    settings: Settings,
    scheduler: str | None = None,
) -> int:
    """The same impressions give the same file, however the log lays them out. Returns how many."""
    with sorted_decisions(model, version, source, settings, scheduler) as (log, tables):
        write_table(target, tables)
    return log.impressions


@contextmanager
def sorted_decisions(
    model: Model, version: str, source: Source, settings: Settings, scheduler: str | None
) -> Iterator[tuple[Log, Iterator[pa.Table]]]:
    """The open log, and its decisions in order of id."""
    with open_log(source, for_scoring(settings), scheduler) as log:
        parent = log.folder.path if log.folder.is_local else None
        with tempfile.TemporaryDirectory(prefix="darwo-", dir=parent) as folder:
            decided = log.map(partial(_decisions, model, version), "Scoring")
            yield log, _sorted_by_id(decided, Path(folder))


def _decisions(model: Model, version: str, impressions: Impressions) -> pa.Table:
    table = Decider(model, version).decide_many(impressions).to_table()
    return table.append_column(_KEY, id_order_key(impressions.impression_id))


def _sorted_by_id(tables: Iterator[pa.Table], folder: Path) -> Iterator[pa.Table]:
    """An external sort, as the decisions may not fit in memory."""
    first = next(tables)
    with pa.ipc.new_file(str(folder / "decisions"), first.schema) as spool:
        for table in chain([first], tables):
            spool.write_table(table)
    limits = {"memory_limit": "1GB", "threads": "2", "temp_directory": str(folder / "sort")}
    try:
        with duckdb.connect(config={**limits}) as database:
            database.execute("SET enable_progress_bar = false")
            decisions = database.from_arrow(pa.dataset.dataset(folder / "decisions", format="ipc"))
            for batch in decisions.order(_KEY).to_arrow_reader(1 << 17):
                yield pa.table(batch).cast(first.schema).drop(_KEY)
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(cause_of(error)) from None
    except duckdb.Error as error:
        raise StoreError(f"Cannot sort the decisions in {folder}: {error}") from None

"""The decision log as one Arrow dataset, which DuckDB scans without loading it."""

import os
from collections.abc import Sequence
from fnmatch import fnmatch
from itertools import groupby

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs

from darwo.errors import InputError
from darwo.experiments.metrics import MEASURED
from darwo.frameworks import cause_of
from darwo.results import printable
from darwo.tables.cells import array_of
from darwo.tables.findings import Findings
from darwo.tables.listing import list_files
from darwo.tables.parquet import DECISION_LOG_KEY, DECISION_LOG_VERSION
from darwo.tables.sources import File, Frame, InMemory, Location, PathOrUrl, Source, members, shown

PREDICTED = [f"{ranking}_{name}" for ranking in ("expected", "today") for name in MEASURED]
_TEXT = "experiment arm holdback unit_id impression_id marketplace placement item_id model_version"
_NUMBERS = "position quality price ad_rate fee_rate arm_share holdback_share sample_weight"
LOGGED = pa.schema(
    dict.fromkeys(_TEXT.split(), pa.string())
    | dict.fromkeys([*_NUMBERS.split(), *PREDICTED], pa.float64())
    | {"timestamp": pa.timestamp("us", "UTC")}
)
"""Columns that a file lacks, as those of format 1 and of /weight do, are read as null."""


def open_decision_log(source: Source) -> pyarrow.dataset.Dataset:
    found = [
        one
        for member in members(source)
        for one in _in_folder(member) or list_files(member, Findings())
    ]
    files = list({one.location.resolved: one for one in found if isinstance(one, File)}.values())
    parts = [_of_files(list(own)) for _, own in groupby(files, lambda file: file.location.fs)]
    parts += [_of_frame(one) for one in found if isinstance(one, Frame)]
    return pyarrow.dataset.dataset(parts, LOGGED)


def _in_folder(member: PathOrUrl | InMemory) -> Sequence[File]:
    """With the answers of /weight, whose folder `list_files` skips."""
    if not isinstance(member, str | os.PathLike):
        return []
    root = Location.of(member)
    try:
        paths = root.fs.find(root.path)
    except Exception:  # Each file system has its own errors, which `list_files` puts into words.
        return []
    return [
        File(
            0, shown(member) + printable(path.removeprefix(root.path)), Location(root.fs, path), ""
        )
        for path in paths
        if fnmatch(os.path.basename(path), "[!._]*.parquet")
    ]


def _of_files(files: list[File]) -> pyarrow.dataset.Dataset:
    """They are all on one file system."""
    first, paths = files[0].location, [file.location.path for file in files]
    system = pyarrow.fs.LocalFileSystem() if first.is_local else first.fs
    log = pyarrow.dataset.dataset(paths, LOGGED, "parquet", system)
    for file, fragment in zip(files, log.get_fragments(), strict=True):
        try:
            version = int((fragment.metadata.metadata or {}).get(DECISION_LOG_KEY, 0))
        except (pa.ArrowException, OSError):
            raise InputError(
                f"{file.name} is damaged, or is not Parquet. Leave it out of the decision log."
            ) from None
        if version > DECISION_LOG_VERSION:
            raise InputError(f"{file.name} is a decision log of a newer format. Upgrade darwo.")
    return log


def _of_frame(frame: Frame) -> pyarrow.dataset.Dataset:
    table = frame.table
    is_pandas = isinstance(table, pd.DataFrame)
    present = set(table.columns if is_pandas else table.column_names)
    columns = {name: pa.nulls(len(table)) for name in LOGGED.names}
    for name in present & columns.keys():
        columns[name] = array_of(table[name]) if is_pandas else table[name]
    try:
        return pyarrow.dataset.dataset(pa.table(columns).cast(LOGGED, safe=False))
    except pa.ArrowException as error:
        raise InputError(
            f"The decision log cannot be read: {cause_of(error)}. Give it as the service wrote it."
        ) from None

"""An impression log of any size, as a stream of whole, checked impressions."""

import math
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from darwo import progress
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables import pieces, workers
from darwo.tables.columns import LOG_COLUMNS, TIMESTAMP, Wanted
from darwo.tables.findings import NO_ROWS, Findings
from darwo.tables.grouping import in_id_order
from darwo.tables.kernels import Hashes
from darwo.tables.sources import Location, Source, list_files
from darwo.tables.values import with_date_order

Result = TypeVar("Result")

PIECE_ROWS = 1 << 20
_MOST_IDS = 1 << 25
"""Past this many ids over all pieces, the whole log is regrouped instead of finding its strays."""


class Log:
    """Made by `open_log`."""

    def __init__(
        self, source: Source, settings: Settings, pool: workers.Workers, folder: Location
    ) -> None:
        self.findings = Findings()
        self.files = list_files(source, self.findings)
        self.folder = folder
        """For working files. It is removed when the log is closed."""
        self.rows = 0
        self._pool = pool
        self._checked = False
        self._pieces: list[pieces.Piece] = []
        self._strays: list[Hashes | None] = []
        columns = self._split(Wanted(LOG_COLUMNS, settings))
        self._plan = self._survey(columns, settings)

    @property
    def names(self) -> list[str]:
        return [file.name for file in self.files]

    @property
    def optional_columns(self) -> list[str]:
        return [column.name for column in LOG_COLUMNS if column.name in self._plan.optional]

    def map(self, function: Callable[[Impressions], Result], description: str) -> Iterator[Result]:
        """The function's result for each part of the log, or one error that lists every fault.

        How impressions fall into parts, and the order of their rows, depend on the files' layout.
        """
        first = not self._checked
        yield from self.scan(function, description)
        if first or self.findings.faulty:
            self.findings.report(self.names)

    def scan(self, function: Callable[[Impressions], Result], description: str) -> Iterator[Result]:
        """As `map`, but leaves the faults in `findings`. After the first, it only checks."""
        findings, spilling = Findings(), not self._checked
        spills = [self.folder / f"strays-{i}" for i in range(len(self._pieces))]
        spills = [s if ids is None or len(ids) else None for s, ids in zip(spills, self._strays)]
        visits = [
            partial(pieces.visit, piece, self._plan, strays, spill if spilling else None)
            for piece, strays, spill in zip(self._pieces, self._strays, spills, strict=True)
            if spilling or strays is not None
        ]
        written = [spill for spill in spills if spill]
        gathers = [partial(pieces.gather, written, bucket) for bucket in range(self._plan.buckets)]

        with progress.step(description, len(visits) + len(gathers)) as advance:
            for stage in (visits, gathers):
                sound = lambda: not (findings.faulty or self.findings.faulty)
                tasks = (partial(task, function if sound() else None) for task in stage)
                for found, results in self._pool.run(tasks):
                    findings.update(found)
                    advance(1)
                    yield from results if sound() else ()
        if spilling or (findings.faulty and not self.findings.faulty):
            self.findings.update(findings)
        self._checked = True

    def _split(self, wanted: Wanted) -> set[str]:
        tasks = (partial(pieces.split, f, wanted, self.folder, PIECE_ROWS) for f in self.files)
        columns = set()
        with progress.step("Opening the log", len(self.files)) as advance:
            for findings, found, names in self._pool.run(tasks):
                self.findings.update(findings)
                self._pieces += found
                columns |= names
                advance(1)
        return columns

    def _survey(self, columns: set[str], settings: Settings) -> pieces.Plan:
        surveys, ids = [], 0
        with progress.step("Finding its impressions", len(self._pieces)) as advance:
            tasks = (partial(pieces.survey, piece) for piece in self._pieces)
            for findings, survey in self._pool.run(tasks):
                self.findings.update(findings)
                ids += len(survey.ids)
                surveys.append(
                    survey if ids <= _MOST_IDS else replace(survey, ids=survey.ids[:0].copy())
                )
                advance(1)
        self.rows = sum(survey.rows for survey in surveys)
        if not self.rows and not self.findings.faulty:
            self.findings.add_file(NO_ROWS, 0)

        self._strays = (
            _strays([s.ids for s in surveys]) if ids <= _MOST_IDS else [None] * len(surveys)
        )
        stray_rows = sum(
            survey.rows * (1 if strays is None else len(strays) / max(len(survey.ids), 1))
            for survey, strays in zip(surveys, self._strays, strict=True)
        )
        if not any(survey.has_times for survey in surveys):
            columns = columns - {TIMESTAMP.name}
        return pieces.Plan(
            optional=frozenset(c.name for c in LOG_COLUMNS if not c.required and c.name in columns),
            reading=with_date_order(settings.reading, {o for s in surveys for o in s.date_orders}),
            buckets=math.ceil(stray_rows / PIECE_ROWS),
        )


def _strays(ids: list[Hashes]) -> list[Hashes | None]:
    """For each piece, its ids that another piece has too. None if that is all of them."""
    everywhere = np.concatenate([np.empty(0, np.uint64), *ids])
    everywhere.sort()
    shared = pieces.distinct(everywhere[1:][everywhere[1:] == everywhere[:-1]])
    found = [own[pieces.among(own, shared)] for own in ids]
    return [None if 0 < len(f) == len(own) else f for f, own in zip(found, ids, strict=True)]


@contextmanager
def open_log(source: Source, settings: Settings, scheduler: str | None = None) -> Iterator[Log]:
    with (
        _working_folder(settings.reading.spill_folder) as folder,
        workers.cluster(scheduler) if scheduler else workers.threads() as pool,
    ):
        yield Log(source, settings, pool, folder)


def read_log(source: Source, settings: Settings) -> Impressions:
    """A whole log in memory, in order of impression id."""
    with open_log(source, settings) as log:
        impressions = Impressions.concat(list(log.map(lambda part: part, "Reading the log")))
    return impressions.take(in_id_order(impressions.impression_id))


@contextmanager
def _working_folder(parent: str | None) -> Iterator[Location]:
    folder = Location.of(parent or tempfile.gettempdir()) / f"darwo-{uuid.uuid4().hex}"
    if folder.is_local:
        # Private by default. In a folder that the user chose, workers may run as another user.
        os.makedirs(folder.path, 0o777 if parent else 0o700)
    else:
        folder.fs.makedirs(folder.path, exist_ok=True)
        folder.fs.touch((folder / "open").path)  # An object store has no empty folders.
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.fs.rm(folder.path, recursive=True)

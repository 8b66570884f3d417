"""An impression log of any size, as a stream of whole, checked impressions."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from darwo import progress
from darwo.ranking.columns import ABSENT_IF_BLANK, LOG_COLUMNS
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables import partitions, scratch, workers
from darwo.tables.columns import Wanted
from darwo.tables.findings import NO_ROWS, Fault, Findings, counted
from darwo.tables.grouping import in_id_order
from darwo.tables.kernels import NO_IDS, Hashes, among, distinct
from darwo.tables.marketplaces import marketplace_problems
from darwo.tables.orders import Orders
from darwo.tables.positions import settle_zeros
from darwo.tables.sources import File, Frame, Location, Source, list_files
from darwo.tables.values import with_date_order

Result = TypeVar("Result")
Task = Callable[[partitions.Function | None], partitions.Outcome]

FEWEST_IMPRESSIONS = 50
PIECE_ROWS = 1 << 20
_MOST_IDS = 1 << 25
"""Past this many ids over all pieces, the whole log is regrouped instead of finding its strays."""
_NOT_EVERYWHERE = Fault("is missing, though other files have it, and counts as empty")


class Log:
    """Made by `open_log`."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        pool: workers.Workers,
        folder: Location,
        outcomes: Source | None,
    ) -> None:
        self.findings = Findings()
        self.folder = folder
        """For working files. It is removed when the log is closed."""
        self.impressions = 0
        """Known once the log has been scanned."""
        self._pool = pool
        self._scanned = False

        files = list_files(source, self.findings)
        self.names = [file.name for file in files]
        self._orders = None if outcomes is None else Orders.staged(outcomes, settings, folder)
        asked = [c for c in LOG_COLUMNS if not (self._orders and c.name == "purchased")]
        self._pieces, columns = self._split(files, Wanted(asked, settings))
        surveys = self._survey()
        self.rows = sum(survey.rows for survey in surveys)
        if not self.rows and not self.findings.faulty:
            self.findings.add_file(NO_ROWS, 0)
        columns -= {c.name for c in ABSENT_IF_BLANK}.difference(*(s.filled for s in surveys))
        self.optional_columns = _optional(columns | ({"purchased"} if self._orders else set()))

        self._strays = _strays([survey.ids for survey in surveys])
        orders = {order for survey in surveys for order in survey.date_orders}
        self._plan = partitions.LogPlan(
            _optional(columns),
            with_date_order(settings.reading, orders),
            buckets=math.ceil(sum(map(_stray_rows, surveys, self._strays)) / PIECE_ROWS),
        )

    def map(self, function: Callable[[Impressions], Result], description: str) -> Iterator[Result]:
        """The function's result for each part of the log, or one error that lists every fault.

        How impressions fall into parts, and the order of their rows, depend on the files' layout.
        """
        is_first = not self._scanned
        yield from self.scan(function, description)
        if is_first or self.findings.faulty:
            self.findings.report(self.names)

    def scan(self, function: Callable[[Impressions], Result], description: str) -> Iterator[Result]:
        """As `map`, but leaves the faults in `findings`. After the first, it only checks."""
        findings, self.impressions, matched = Findings(), 0, 0
        work = partial(_on_part, function, self._orders)

        def is_sound() -> bool:
            return not (findings.faulty or self.findings.faulty)

        stages = self._stages()
        with progress.step(description, sum(map(len, stages))) as advance:
            for stage in stages:
                tasks = (partial(task, work if is_sound() else None) for task in stage)
                for found, count, results in self._pool.run(tasks):
                    findings.update(found)
                    self.impressions += count
                    advance(1)
                    for purchases, result in results if is_sound() else ():
                        matched += purchases
                        yield result
        settle_zeros(findings)
        if self._orders and is_sound() and (problem := self._orders.unmatched(matched)):
            findings.add_file(problem, None)
        # A later scan finds the same again, unless a file has changed meanwhile.
        if not self._scanned or (findings.faulty and not self.findings.faulty):
            self.findings.update(findings)
        self._scanned = True

    def check_for_training(self, levels: Sequence[pa.Table], settings: Settings) -> Findings:
        """What stands against training on a scanned log, given its parts' `price_levels`.

        Such a log can still be scored.
        """
        findings = Findings()
        if 0 < self.impressions < FEWEST_IMPRESSIONS:
            what = f"A log of {counted(self.impressions, 'impression')} is too small to calibrate"
            remedy = f"Give at least {FEWEST_IMPRESSIONS}, and a few thousand to pass the gate."
            findings.add_file(Fault(what, remedy), None)
        if levels and not self.findings.faulty:
            for problem in marketplace_problems(levels, settings):
                findings.add_file(problem, None)
        return findings

    def _stages(self) -> tuple[list[Task], list[Task]]:
        """Each piece, and then each bucket of strays. Only the first scan writes the strays."""
        visits: list[Task] = []
        spills = []
        for index, (piece, strays) in enumerate(zip(self._pieces, self._strays, strict=True)):
            spill = self.folder / f"strays-{index}" if strays is None or len(strays) else None
            spills += [spill] if spill else []
            if not self._scanned:
                visits.append(partial(partitions.visit, piece, self._plan, strays, spill))
            elif strays is not None:
                visits.append(partial(partitions.visit, piece, self._plan, strays, None))
        return visits, [partial(partitions.gather, spills, i) for i in range(self._plan.buckets)]

    def _split(
        self, files: list[File | Frame], wanted: Wanted
    ) -> tuple[list[partitions.Piece], set[str]]:
        tasks = (partial(partitions.split, file, wanted, self.folder, PIECE_ROWS) for file in files)
        all_pieces = []
        columns_of: dict[int, set[str]] = {}
        with progress.step("Opening the log", len(files)) as advance:
            for index, (findings, found, columns) in enumerate(self._pool.run(tasks)):
                self.findings.update(findings)
                all_pieces += found
                columns_of |= {index: columns} if found else {}
                advance(1)
        all_columns = {name for columns in columns_of.values() for name in columns}
        for index, columns in columns_of.items():
            for name in _optional(all_columns - columns):
                self.findings.add_file(_NOT_EVERYWHERE, index, name)
        return all_pieces, all_columns

    def _survey(self) -> list[partitions.Survey]:
        # Tasks are made as they are needed, so a column is looked at only until it shows a value.
        unseen = list(ABSENT_IF_BLANK)
        tasks = (partial(partitions.survey, piece, unseen) for piece in self._pieces)
        surveys, ids = [], 0
        with progress.step("Finding its impressions", len(self._pieces)) as advance:
            for findings, survey in self._pool.run(tasks):
                self.findings.update(findings)
                ids += len(survey.ids)
                unseen = [column for column in unseen if column.name not in survey.filled]
                surveys.append(survey if ids <= _MOST_IDS else replace(survey, ids=NO_IDS))
                advance(1)
        return surveys if ids <= _MOST_IDS else [replace(s, ids=NO_IDS) for s in surveys]


def _on_part(
    function: Callable[[Impressions], Result], orders: Orders | None, part: Impressions
) -> tuple[int, Result]:
    """How many orders the part matched, and the function's result."""
    if orders is None:
        return 0, function(part)
    part = orders.joined(part)
    return int(np.sum(part.purchased)), function(part)


def _optional(names: set[str]) -> list[str]:
    return [c.name for c in LOG_COLUMNS if c.name in names and not c.required]


def _strays(ids: list[Hashes]) -> list[Hashes | None]:
    """For each piece, its ids that another has too. None if that is all of them, or unknown."""
    everywhere = np.concatenate([NO_IDS, *ids])
    everywhere.sort()
    shared = distinct(everywhere[1:][everywhere[1:] == everywhere[:-1]])
    masks = ((own, among(own, shared)) for own in ids)
    return [None if is_stray.all() else own[is_stray] for own, is_stray in masks]


def _stray_rows(survey: partitions.Survey, strays: Hashes | None) -> float:
    return survey.rows * (1 if strays is None else len(strays) / len(survey.ids))


@contextmanager
def open_log(
    source: Source, settings: Settings, scheduler: str | None = None, outcomes: Source | None = None
) -> Iterator[Log]:
    """A log to scan, on the Dask cluster at `scheduler` if one is given.

    `outcomes` is a table of orders, which takes the place of the log's own `purchased`.
    """
    with (
        scratch.working_folder(settings.reading.spill_folder) as folder,
        workers.cluster(scheduler) if scheduler else workers.threads() as pool,
    ):
        try:
            yield Log(source, settings, pool, folder, outcomes)
        finally:
            scratch.call_off(folder)


def read_log(source: Source, settings: Settings) -> Impressions:
    """A whole log in memory, in order of impression id."""
    with open_log(source, settings) as log:
        impressions = Impressions.concat(list(log.map(lambda part: part, "Reading the log")))
    return impressions.take(in_id_order(impressions.impression_id))

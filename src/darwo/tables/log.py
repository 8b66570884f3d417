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
from darwo.ranking.columns import ABSENT_IF_BLANK, IMPRESSION_ID, LOG_COLUMNS, PURCHASED, TIMESTAMP
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables import partitions, scratch, workers
from darwo.tables.columns import Wanted
from darwo.tables.findings import NO_ROWS, Fault, Findings, counted
from darwo.tables.kernels import NO_IDS, Hashes, among, distinct
from darwo.tables.marketplaces import marketplace_problems
from darwo.tables.orders import Orders
from darwo.tables.parquet import latest_in_footer
from darwo.tables.partitions import Chunk, LogPlan, Partition, Scanned, Survey
from darwo.tables.positions import settle_zeros
from darwo.tables.sources import File, Frame, Location, Source, list_files
from darwo.tables.values import with_date_order
from darwo.tables.window import Since, Window, oldest_name, parse_since

Result = TypeVar("Result")
Task = Callable[[partitions.Function | None], Scanned]

FEWEST_IMPRESSIONS = 50
PARTITION_ROWS = 1 << 20
_PARTITION_FILES = 256
_MOST_IDS = 1 << 25
"""Past this many ids, the whole log is spilled, without finding which impressions need it."""
_NOT_EVERYWHERE = Fault("is missing, though other files have it, and counts as empty")
_NO_TIMES = Fault("is missing, so no recent part can be taken", "Add it, or leave out --since.")


@contextmanager
def open_log(
    source: Source,
    settings: Settings,
    scheduler: str | None = None,
    outcomes: Source | None = None,
    since: str | Since | None = None,
) -> Iterator["Log"]:
    """A log to scan, on the Dask cluster at `scheduler` if one is given.

    `outcomes` is a table of orders, which takes the place of the log's own `purchased`. `since`
    keeps the impressions from a time on, or those of a span that ends with the log's last.
    """
    since = parse_since(since)
    with (
        scratch.working_folder(settings.reading.spill_folder) as folder,
        workers.cluster(scheduler) if scheduler else workers.threads() as pool,
    ):
        try:
            yield Log(source, settings, pool, folder, outcomes, since)
        finally:
            scratch.call_off(folder)


class Log:
    """Made by `open_log`."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        pool: workers.Workers,
        folder: Location,
        outcomes: Source | None,
        since: Since | None,
    ) -> None:
        self.findings = Findings()
        self.folder = folder
        """For working files. It is removed when the log is closed."""
        self.impressions = 0
        """Known once the log has been scanned."""
        self._pool = pool
        self._scanned = False
        self._plan = LogPlan(settings.reading)

        files = list_files(source, self.findings, partial(oldest_name, since) if since else None)
        self.names = [file.name for file in files]
        self._orders = None if outcomes is None else Orders.staged(outcomes, settings, folder)
        wanted = Wanted([c for c in LOG_COLUMNS if not self._orders or c != PURCHASED], settings)
        if since:
            self._split_recent(files, wanted, since)
        else:
            self._split(files, wanted)
        surveys, self._shared = self._survey()
        self.rows = sum(survey.rows for survey in surveys)
        optional = self._optional_columns(surveys)
        self.optional_columns = optional + ([PURCHASED.name] if self._orders else [])
        if not self.findings.faulty:
            if not self.rows and not since:
                self.findings.add_file(NO_ROWS, 0)
            elif self.rows and since and TIMESTAMP.name not in optional:
                self.findings.add_file(_NO_TIMES, 0, TIMESTAMP.name)
        buckets = math.ceil(sum(map(_spilled_rows, surveys, self._shared)) / PARTITION_ROWS)
        self._plan = replace(self._plan, optional=optional, buckets=buckets)

    def map(self, function: Callable[[Impressions], Result], description: str) -> Iterator[Result]:
        """The function's result for each part of the log, or one error that lists every fault.

        How impressions fall into parts, and the order of their rows, depend on the files' layout.
        """
        is_first = not self._scanned
        yield from self.scan(function, description)
        if is_first or self.findings.faulty:
            self.findings.report(self.names)

    def scan(self, function: Callable[[Impressions], Result], description: str) -> Iterator[Result]:
        """As `map`, but leaves the faults in `findings`. After the first fault, it only checks."""
        findings, self.impressions, matched = Findings(), 0, 0
        work = partial(_on_part, function, self._orders)

        def is_sound() -> bool:
            return not (findings.faulty or self.findings.faulty)

        stages = self._stages()
        with progress.step(description, sum(map(len, stages))) as advance:
            for stage in stages:
                tasks = (partial(task, work if is_sound() else None) for task in stage)
                for scanned in self._pool.run(tasks):
                    findings.update(scanned.findings)
                    self.impressions += scanned.impressions
                    advance(1)
                    for purchases, result in scanned.results if is_sound() else ():
                        matched += purchases
                        yield result
        settle_zeros(findings)
        if is_sound() and not self.impressions and self._plan.window:
            what = f"The log has no impression since {self._plan.window}"
            findings.add_file(Fault(what, "Check --since, and that the log is up to date."), None)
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
        """Each partition, and then each bucket. Only the first scan spills."""
        scans: list[Task] = []
        spills = []
        for index, (partition, ids) in enumerate(zip(self._partitions, self._shared, strict=True)):
            spill = self.folder / f"spill-{index}" if ids is None or len(ids) else None
            spills += [spill] if spill else []
            if ids is not None or not self._scanned:
                spill = None if self._scanned else spill
                scans.append(partial(partitions.scan, partition, self._plan, ids, spill))
        buckets = range(self._plan.buckets)
        return scans, [partial(partitions.scan_bucket, spills, i, self._plan) for i in buckets]

    def _split(self, files: list[File | Frame], wanted: Wanted) -> None:
        groups = [[file] for file in files if not file.is_small_and_dated]
        small = [file for file in files if file.is_small_and_dated]
        groups += [
            small[at : at + _PARTITION_FILES] for at in range(0, len(small), _PARTITION_FILES)
        ]
        tasks = (partial(partitions.split, g, wanted, self.folder, PARTITION_ROWS) for g in groups)
        self._chunks: list[Chunk] = []
        with progress.step("Opening the log", len(groups)) as advance:
            for findings, chunks in self._pool.run(tasks):
                self.findings.update(findings)
                self._chunks += chunks
                advance(1)
        self._partitions = _packed(self._chunks)

    def _split_recent(self, files: list[File | Frame], wanted: Wanted, since: Since) -> None:
        """Parquet's statistics rule out most rows. Where they do not tell, the times are read."""
        asked = [file for file in files if not file.is_small_and_dated]
        asked += [file for file in files if file.is_small_and_dated][-8:]  # The newest.
        footers = (partial(latest_in_footer, f, wanted) for f in asked if isinstance(f, File))
        stated = [time for time in self._pool.run(footers) if time]
        window = Window.of(since, max(stated, default=0))
        self._split(files, replace(wanted, earliest=window.read_from))
        while len(stated) < len(files):
            plan = self._plan
            tasks = (partial(partitions.survey, one, plan, []) for one in self._partitions)
            surveys = list(self._pool.run(tasks))
            self._settle_date_order(surveys)
            window = Window.of(since, max([0, *stated, *(survey.latest for survey in surveys)]))
            if self._plan == plan:  # Else dates that were ambiguous can now be read.
                break
        self._plan = replace(self._plan, window=window)

    def _survey(self) -> tuple[list[Survey], list[Hashes | None]]:
        """Each partition's survey, and those of its ids that are to be spilled. None is all."""
        # Tasks are made as they are needed, so a column is read only while there is doubt.
        columns = [*ABSENT_IF_BLANK, *([IMPRESSION_ID] if len(self._partitions) > 1 else [])]
        tasks = (partial(partitions.survey, one, self._plan, columns) for one in self._partitions)
        surveys, ids, scattered, spills_all = [], 0, 0, False
        most_scattered = sum(chunk.rows for chunk in self._chunks) / 10
        with progress.step("Finding its impressions", len(self._partitions)) as advance:
            for survey in self._pool.run(tasks):
                self.findings.update(survey.findings)
                ids += len(survey.ids)
                scattered += survey.rows if len(survey.ids) and survey.runs == survey.rows else 0
                spills_all = ids > _MOST_IDS or scattered > most_scattered
                known = survey.filled | ({IMPRESSION_ID.name} if spills_all else set())
                columns = [column for column in columns if column.name not in known]
                surveys.append(replace(survey, ids=NO_IDS) if spills_all else survey)
                advance(1)
        self._settle_date_order(surveys)
        return surveys, [None] * len(surveys) if spills_all else _shared([s.ids for s in surveys])

    def _settle_date_order(self, surveys: list[Survey]) -> None:
        orders = {order for survey in surveys for order in survey.date_orders}
        self._plan = replace(self._plan, reading=with_date_order(self._plan.reading, orders))

    def _optional_columns(self, surveys: list[Survey]) -> list[str]:
        """Those that the log has. Notes the files that lack one."""
        blank = {column.name for column in ABSENT_IF_BLANK}.difference(*(s.filled for s in surveys))
        had = {name for chunk in self._chunks for name in chunk.columns} - blank
        optional = [c.name for c in LOG_COLUMNS if c.name in had and not c.required]
        of_file: dict[int, set[str]] = {}
        for chunk in self._chunks:
            if not chunk.is_decision_log:  # Whose columns the user has no say in.
                of_file.setdefault(chunk.file_index, set()).update(chunk.columns)
        for index, columns in of_file.items():
            for name in (name for name in optional if name not in columns):
                self.findings.add_file(_NOT_EVERYWHERE, index, name)
        return optional


def _on_part(
    function: Callable[[Impressions], Result], orders: Orders | None, part: Impressions
) -> tuple[int, Result]:
    """How many orders the part matched, and the function's result."""
    if orders is None:
        return 0, function(part)
    purchased = orders.purchased(part)
    return int(purchased.sum()), function(replace(part, purchased=purchased))


def _packed(chunks: list[Chunk]) -> list[Partition]:
    packed: list[Partition] = []
    rows = 0
    for chunk in chunks:
        rows += chunk.rows
        if not packed or rows > PARTITION_ROWS or len(packed[-1]) == _PARTITION_FILES:
            packed.append([])
            rows = chunk.rows
        packed[-1].append(chunk)
    return packed


def _shared(ids: list[Hashes]) -> list[Hashes | None]:
    """For each partition, its ids that another has too."""
    everywhere = np.concatenate([NO_IDS, *ids])
    everywhere.sort()
    shared = distinct(everywhere[1:][everywhere[1:] == everywhere[:-1]])
    return [own[among(own, shared)] for own in ids]


def _spilled_rows(survey: Survey, shared: Hashes | None) -> float:
    return survey.rows * (1 if shared is None else len(shared) / max(len(survey.ids), 1))

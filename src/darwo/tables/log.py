"""An impression log of any size, as a stream of whole, checked impressions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

import pyarrow as pa

from darwo import progress
from darwo.ranking.columns import LOG_COLUMNS, PURCHASED, TIMESTAMP
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables import chunks, scratch, survey, workers
from darwo.tables.columns import Wanted
from darwo.tables.findings import NO_ROWS, Fault, Findings, counted
from darwo.tables.listing import list_files
from darwo.tables.marketplaces import marketplace_faults
from darwo.tables.orders import Orders
from darwo.tables.parquet import latest_in_footer
from darwo.tables.partitions import Function, ReadingPlan, Scanned, scan, scan_bucket
from darwo.tables.positions import settle_zeros
from darwo.tables.sources import File, Location, Source
from darwo.tables.window import Since, Window, parse_since

Result = TypeVar("Result")
Task = Callable[[Function | None], Scanned]

FEWEST_IMPRESSIONS = 50
PARTITION_ROWS = 1 << 20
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
        self._spills: dict[Location, None] = {}

        files = list_files(source, self.findings, since)
        self.names = [file.name for file in files]
        self._orders = None if outcomes is None else Orders.staged(outcomes, settings, folder)
        wanted = Wanted([c for c in LOG_COLUMNS if not self._orders or c != PURCHASED], settings)
        groups, plan = chunks.grouped(files), ReadingPlan(settings.reading, PARTITION_ROWS)
        stated: list[float] = []
        if since:  # Parquet's statistics rule out most rows. A group's last file is its newest.
            last = [file for *_, file in groups if isinstance(file, File)]
            stated += filter(None, pool.run(partial(latest_in_footer, f, wanted) for f in last))
            window = Window.of(since, max(stated, default=0))
            plan, wanted = replace(plan, window=window), replace(wanted, earliest=window.read_from)
        self._partitions = chunks.partitioned(
            groups, wanted, PARTITION_ROWS, pool, folder, self.findings
        )
        if since and len(stated) < len(files):  # Where they do not tell, the times are read.
            plan, latest = survey.latest_time(self._partitions, replace(plan, window=None), pool)
            plan = replace(plan, window=Window.of(since, max([latest, *stated])))
        self._plan, self._shared = survey.surveyed(self._partitions, plan, pool, self.findings)
        self.rows = self._plan.rows
        self.optional_columns = [*self._plan.optional, *([PURCHASED.name] if self._orders else [])]
        if not self.findings.faulty:
            if not self.rows and not since:
                self.findings.add_file(NO_ROWS, 0)
            elif self.rows and since and TIMESTAMP.name not in self.optional_columns:
                self.findings.add_file(_NO_TIMES, 0, TIMESTAMP.name)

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

        scans = list(self._partition_tasks())
        with progress.step(description, len(scans) + self._plan.buckets) as advance:
            for stage in (scans, self._bucket_tasks()):
                tasks = (partial(task, work if is_sound() else None) for task in stage)
                for scanned in self._pool.run(tasks):
                    findings.update(scanned.findings)
                    self.impressions += scanned.impressions
                    self._spills |= {scanned.spill: None} if scanned.spill else {}
                    advance(1)
                    for purchases, result in scanned.results if is_sound() else ():
                        matched += purchases
                        yield result
        settle_zeros(findings)
        if is_sound() and not self.impressions and self._plan.window:
            what = f"The log has no impression since {self._plan.window}"
            findings.add_file(Fault(what, "Check --since, and that the log is up to date."), None)
        # Orders from before a window are expected to match nothing.
        is_expected = self._plan.window and matched
        if (
            self._orders
            and is_sound()
            and not is_expected
            and (problem := self._orders.unmatched(matched))
        ):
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
            for problem in marketplace_faults(levels, settings):
                findings.add_file(problem, None)
        return findings

    def _partition_tasks(self) -> Iterator[Task]:
        """Only the first scan spills, and later ones skip what was spilled whole."""
        for index, (partition, ids) in enumerate(zip(self._partitions, self._shared, strict=True)):
            if ids is not None or not self._scanned:
                spill = None if self._scanned else self.folder / f"spill-{index}"
                yield partial(scan, partition, self._plan, ids, spill)

    def _bucket_tasks(self) -> Iterator[Task]:
        for bucket in range(self._plan.buckets if self._spills else 0):
            yield partial(scan_bucket, list(self._spills), bucket, self._plan)


def _on_part(
    function: Callable[[Impressions], Result], orders: Orders | None, part: Impressions
) -> tuple[int, Result]:
    """How many orders the part matched, and the function's result."""
    if orders is None:
        return 0, function(part)
    purchased = orders.purchased(part.impression_id, part.item_id, part.sizes)
    return int(purchased.sum()), function(replace(part, purchased=purchased))

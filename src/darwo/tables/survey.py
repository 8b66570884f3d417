"""A first look at a few columns, for what must be known of a whole log before any of it is read.

That is which optional columns it has, how it writes dates, where its window starts, and which
impressions lie in more than one partition.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from darwo import progress
from darwo.ranking.columns import ABSENT_IF_BLANK, IMPRESSION_ID, LOG_COLUMNS, TIMESTAMP, Column
from darwo.tables.cells import Chunk, is_decision_log
from darwo.tables.chunks import Partition
from darwo.tables.findings import Fault, Findings
from darwo.tables.kernels import NO_IDS, Hashes, among, distinct, hashes
from darwo.tables.partitions import ReadingPlan, loaded
from darwo.tables.runs import run_offsets
from darwo.tables.values import converted, filled, shown_date_orders, with_date_order
from darwo.tables.window import times_of
from darwo.tables.workers import Workers

_MOST_IDS = 1 << 25
"""Past this many ids, the whole log is spilled, without finding which impressions need it."""
_NOT_EVERYWHERE = Fault("is missing, though other files have it, and counts as empty")


@dataclass
class _Survey:
    """Of one partition."""

    findings: Findings = field(default_factory=Findings)
    rows: int = 0
    runs: int = 0
    ids: Hashes = field(default_factory=NO_IDS.copy)
    filled: set[str] = field(default_factory=set)
    date_orders: set[str] = field(default_factory=set)
    latest: float = 0


def latest_time(
    partitions: list[Partition], plan: ReadingPlan, pool: Workers
) -> tuple[ReadingPlan, float]:
    """The plan with the order that the log's dates show, and the last of them."""
    surveys = list(pool.run(partial(_survey, one, plan, [TIMESTAMP], True) for one in partitions))
    if (settled := _with_date_order(plan, surveys)) != plan:
        return latest_time(partitions, settled, pool)  # Ambiguous dates can now be read.
    return plan, max((survey.latest for survey in surveys), default=0)


def surveyed(
    partitions: list[Partition], plan: ReadingPlan, pool: Workers, findings: Findings
) -> tuple[ReadingPlan, list[Hashes | None]]:
    """The full plan, and each partition's ids that are to be spilled. None is all."""
    chunks = [chunk for partition in partitions for chunk in partition]
    columns = [*ABSENT_IF_BLANK, *([IMPRESSION_ID] if len(partitions) > 1 else [])]
    always = {TIMESTAMP.name} if plan.window or any(map(_has_text_times, chunks)) else set()
    # Tasks are made as they are needed, so a column is read only while there is doubt.
    tasks = (partial(_survey, one, plan, columns) for one in partitions)
    surveys, ids, scattered, spills_all = [], 0, 0, False
    most_scattered = sum(chunk.rows for chunk in chunks) / 10
    with progress.step("Finding its impressions", len(partitions)) as advance:
        for survey in pool.run(tasks):
            findings.update(survey.findings)
            ids += len(survey.ids)
            scattered += survey.rows if len(survey.ids) and survey.runs == survey.rows else 0
            spills_all = ids > _MOST_IDS or scattered > most_scattered
            known = (survey.filled - always) | ({IMPRESSION_ID.name} if spills_all else set())
            columns = [column for column in columns if column.name not in known]
            surveys.append(replace(survey, ids=NO_IDS) if spills_all else survey)
            advance(1)
    shared: list[Hashes | None] = [None] * len(surveys) if spills_all else _shared(surveys)
    spilled = sum(
        survey.rows * (1 if own is None else len(own) / max(len(survey.ids), 1))
        for survey, own in zip(surveys, shared, strict=True)
    )
    return replace(
        _with_date_order(plan, surveys),
        rows=sum(survey.rows for survey in surveys),
        optional=_optional_columns(chunks, surveys, findings),
        buckets=int(np.ceil(spilled / plan.partition_rows)),
    ), shared


def _survey(
    partition: Partition, plan: ReadingPlan, columns: Sequence[Column], finds_latest: bool = False
) -> _Survey:
    found, ids = _Survey(), [NO_IDS]
    for cells in loaded(partition, columns, plan, found.findings, coded=IMPRESSION_ID in columns):
        found.rows += len(cells)
        found.filled |= filled(cells, [c for c in columns if not c.required])
        starts = run_offsets(cells)[:-1]
        heads = cells.take(starts) if len(starts) < len(cells) else cells
        found.runs += len(heads)
        found.date_orders |= shown_date_orders(heads, [TIMESTAMP])
        if finds_latest:
            found.latest = np.fmax.reduce(times_of(heads, plan.reading), initial=found.latest)
        if IMPRESSION_ID.name in heads.column_names:
            text = converted(heads, [IMPRESSION_ID], plan.reading, Findings())[IMPRESSION_ID.name]
            ids += map(hashes, text.chunks)
    found.ids = distinct(np.concatenate(ids))
    return found


def _has_text_times(chunk: Chunk) -> bool:
    return any(f.name == TIMESTAMP.name and not pa.types.is_primitive(f.type) for f in chunk.schema)


def _with_date_order(plan: ReadingPlan, surveys: list[_Survey]) -> ReadingPlan:
    orders = {order for survey in surveys for order in survey.date_orders}
    return replace(plan, reading=with_date_order(plan.reading, orders))


def _shared(surveys: list[_Survey]) -> list[Hashes | None]:
    """For each partition, its ids that another has too."""
    everywhere = np.concatenate([NO_IDS, *(survey.ids for survey in surveys)])
    everywhere.sort()
    shared = everywhere[1:][everywhere[1:] == everywhere[:-1]]
    return [survey.ids[among(survey.ids, shared)] for survey in surveys]


def _optional_columns(chunks: list[Chunk], surveys: list[_Survey], findings: Findings) -> list[str]:
    """Those that the log has. Notes the files that lack one."""
    blank = {column.name for column in ABSENT_IF_BLANK}.difference(*(s.filled for s in surveys))
    had = {name for chunk in chunks for name in chunk.schema.names} - blank
    optional = [c.name for c in LOG_COLUMNS if c.name in had and not c.required]
    of_file: dict[int, set[str]] = {}
    for chunk in chunks:
        if not is_decision_log(chunk):  # Whose columns the user has no say in.
            of_file.setdefault(chunk.file_index, set()).update(chunk.schema.names)
    for index, columns in of_file.items():
        for name in (name for name in optional if name not in columns):
            findings.add_file(_NOT_EVERYWHERE, index, name)
    return optional

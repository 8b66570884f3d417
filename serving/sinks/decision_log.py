"""The decision log: an impression log in Parquet, with what was decided and for which arm."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from darwo.ranking.columns import LABELS, REQUEST_COLUMNS
from darwo.ranking.measures import MEASURES
from darwo.ranking.model import Ints
from darwo.serving.http.request import text
from darwo.serving.sinks.served import Answered, Served, joined
from darwo.tables.dated import WEIGHT_FOLDER
from darwo.tables.parquet import DECISION_LOG_KEY, DECISION_LOG_VERSION
from darwo.tables.write import replacing

_PIECES_PER_ROW_GROUP = 10
_ID_BYTES = 12

# A dictionary holds each impression's text once, however many candidates repeat it.
_TEXT = pa.dictionary(pa.int32(), pa.string())
_NUMBER = pa.float64()
_SENT = (*(column.name for column in LABELS), "unit_id")
_OF_ANSWER = {
    "impression_id": _TEXT,
    "timestamp": pa.timestamp("us", "UTC"),
    **dict.fromkeys(_SENT, _TEXT),
    "experiment": _TEXT,
    "arm": _TEXT,
    "arm_share": _NUMBER,
    "holdback": _TEXT,
    "holdback_share": _NUMBER,
    "model_version": _TEXT,
    "source": _TEXT,
    **dict.fromkeys(("weight", "bonus", "sample_weight"), _NUMBER),
    "shadow_model_version": _TEXT,
    **dict.fromkeys(("shadow_weight", "shadow_bonus"), _NUMBER),
}
_OF_IMPRESSION = _OF_ANSWER | {
    f"{ranking}_{measure.name}": _NUMBER
    for ranking in ("expected", "today", "shadow")
    for measure in MEASURES
}
_OF_WEIGHT = _OF_ANSWER | {"degraded": pa.bool_()}
_OF_CANDIDATE = {column.name for column in REQUEST_COLUMNS}
_NEVER_NULL = {
    *("impression_id", "timestamp", "source", "weight", "bonus", "sample_weight"),
    *(name for name in _OF_IMPRESSION if name.startswith(("expected_", "today_"))),
    *(column.name for column in REQUEST_COLUMNS if column.required),
}
"""Declaring them so halves the cost of writing them."""
_NO_MEASURES = (None,) * len(MEASURES)

Record = tuple[Any, ...]


class Piece(NamedTuple):
    impressions: list[Record]
    sizes: list[int]
    candidates: dict[str, pa.Array]


class DecisionLog:
    """A row for each candidate of each reranked impression."""

    name = "decision log"

    def __init__(self, folder: Path, sample_weight: float = 1.0) -> None:
        self._folder, self._sample_weight = folder, sample_weight

    def pack(self, served: Sequence[Served]) -> Piece:
        sizes = [one.rows for one in served]
        item_id, numbers = joined(served)
        candidates = {"item_id": item_id}
        for name, values in numbers.items():
            candidates[name] = (
                _nulls(len(item_id), _NUMBER)
                if values is None
                else pa.array(values, from_pandas=name not in _NEVER_NULL)  # NaN becomes null.
            )
        candidates["position"] = _positions([one.answer for one in served], sizes)
        candidates["shadow_position"] = _positions([one.shadow for one in served], sizes)
        impressions = [
            (
                *record,
                *one.answer.expected,
                *(one.shadow.expected[: len(MEASURES)] if one.shadow else _NO_MEASURES),
            )
            for one, record in _with_records(served, self._sample_weight)
        ]
        return Piece(impressions, sizes, candidates)

    def write(self, pieces: list[Piece]) -> None:
        starts = range(0, len(pieces), _PIECES_PER_ROW_GROUP)
        groups = (_rows(pieces[start : start + _PIECES_PER_ROW_GROUP]) for start in starts)
        _write([self._folder], groups)


class WeightLog:
    """A row for each answer of /weight."""

    name = "weight log"

    def __init__(self, folder: Path, sample_weight: float = 1.0) -> None:
        self._folder, self._sample_weight = folder, sample_weight

    def pack(self, served: Sequence[Served]) -> pa.Table:
        records = [
            (*record, one.answer.decision.degraded)
            for one, record in _with_records(served, self._sample_weight)
        ]
        return _table(_columns(_OF_WEIGHT, records, np.ones(len(records), np.int64)))

    def write(self, pieces: list[pa.Table]) -> None:
        table = pa.concat_tables(pieces).combine_chunks()
        _write([self._folder, self._folder / WEIGHT_FOLDER], iter([table]))


def _with_records(
    served: Sequence[Served], sample_weight: float
) -> Iterator[tuple[Served, Record]]:
    # Drawn together, since each draw hands over the GIL.
    spare_ids = secrets.token_bytes(_ID_BYTES * len(served)).hex(" ", _ID_BYTES).split()
    for one, spare_id in zip(served, spare_ids, strict=True):
        yield one, _record(one, spare_id, sample_weight)


def _record(served: Served, spare_id: str, sample_weight: float) -> Record:
    """The values of _OF_ANSWER."""
    context, decision, shadow = served.context, served.answer.decision, served.shadow
    return (
        text(context.impression_id) or spare_id,
        served.microseconds,
        *[text(getattr(context, name)) or None for name in _SENT],
        *served.answer.arm.assignment,
        decision.source,
        decision.weight,
        decision.bonus,
        sample_weight,
        *(
            (shadow.arm.version, shadow.decision.weight, shadow.decision.bonus)
            if shadow
            else (None, None, None)
        ),
    )


def _positions(answers: Sequence[Answered | None], sizes: Sequence[int]) -> pa.Array:
    """The slot, from 1, of each candidate in its answer's slate."""
    rows: list[int] = []
    slots: list[int] = []
    start = 0
    for answer, size in zip(answers, sizes, strict=True):
        if answer:
            rows += [start + row for row in answer.shown]
            slots += range(1, len(answer.shown) + 1)
        start += size
    positions = np.zeros(start, np.int32)
    positions[rows] = slots
    return pa.array(positions, mask=positions == 0) if rows else _nulls(start, pa.int32())


def _rows(pieces: Sequence[Piece]) -> pa.Table:
    impressions = list(chain.from_iterable(piece.impressions for piece in pieces))
    sizes = np.concatenate([piece.sizes for piece in pieces])
    candidates = {
        name: pa.chunked_array([piece.candidates[name] for piece in pieces])
        for name in pieces[0].candidates
    }
    return _table(_columns(_OF_IMPRESSION, impressions, sizes) | candidates)


def _nulls(size: int, kind: pa.DataType) -> pa.Array:
    """Cut from a shared array, since half of the columns are usually null throughout."""
    return _shared_nulls(1 << size.bit_length(), kind)[:size]


_shared_nulls = cache(pa.nulls)


def _table(columns: dict[str, Any]) -> pa.Table:
    fields = [pa.field(name, one.type, name not in _NEVER_NULL) for name, one in columns.items()]
    return pa.table(columns, pa.schema(fields))


def _columns(types: dict[str, pa.DataType], records: list[Record], sizes: Ints) -> dict[str, Any]:
    """Each record's values, repeated as often as its size says."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    columns = {}
    for (name, kind), values in zip(types.items(), zip(*records, strict=True), strict=True):
        once = pa.array(values, kind)
        if once.null_count == len(once):
            columns[name] = _nulls(len(owners), kind)
        elif once.null_count or kind == pa.bool_():
            columns[name] = once.take(owners)
        elif kind == _TEXT:
            codes = _taken(once.indices, owners)
            columns[name] = pa.DictionaryArray.from_arrays(codes, once.dictionary, safe=False)
        else:
            columns[name] = _taken(once, owners)
    return columns


def _taken(values: pa.Array, rows: Ints) -> pa.Array:
    """NumPy takes several times faster than Arrow, whose pool spares it the page faults."""
    source = values.to_numpy()
    buffer = pa.allocate_buffer(len(rows) * source.itemsize)
    source.take(rows, out=np.frombuffer(buffer, source.dtype), mode="clip")
    return pa.Array.from_buffers(values.type, len(rows), [None, buffer])


def _write(folders: list[Path], tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with (
        _private_file(folders) as file,
        pq.ParquetWriter(
            file,
            first.schema,
            use_dictionary=[field.name for field in first.schema if field.type == _TEXT],
            dictionary_pagesize_limit=1 << 30,
            # Repeated values shrink to nothing. The candidates' own barely do, at a high cost.
            compression={
                name: "none" if name in _OF_CANDIDATE else "snappy" for name in first.column_names
            },
            data_page_size=1 << 17,
            write_statistics=["timestamp"],
            store_schema=False,  # So that readers get plain text, rather than categories.
        ) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)
        writer.add_key_value_metadata({DECISION_LOG_KEY: str(DECISION_LOG_VERSION)})


@contextmanager
def _private_file(folders: list[Path]) -> Iterator[pa.NativeFile]:
    """A new file of the last folder's day, which only this user can read."""
    now = datetime.now(UTC)
    day = folders[-1] / f"{now:%Y-%m-%d}"
    for folder in (*folders, day):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(day / f"{now:%H%M%S}-{secrets.token_hex(6)}.parquet") as file:
        with suppress(PermissionError):  # A mounted share may have no modes.
            os.fchmod(file.fileno(), 0o600)
        # Through the Python file, each write would be copied and would wait for the GIL.
        with pa.output_stream(file.name, compression=None, buffer_size=1 << 16) as native:
            yield native

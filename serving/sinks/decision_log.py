"""The decision log: an impression log in Parquet, with what was decided and for which arm."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from darwo.ranking.model import Ints
from darwo.serving.http.request import text
from darwo.serving.sinks.served import Served, impressions_of
from darwo.tables.parquet import DECISION_LOG_KEY, DECISION_LOG_VERSION
from darwo.tables.write import replacing

FORMAT = {DECISION_LOG_KEY: str(DECISION_LOG_VERSION)}


class Piece(NamedTuple):
    impressions: pa.Table
    candidates: pa.Table
    sizes: Ints


class DecisionLog:
    name = "decision log"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def pack(self, served: Sequence[Served]) -> Piece:
        impressions = impressions_of(served)
        of_impression = {
            "impression_id": impressions.impression_id,
            "timestamp": pa.array(impressions.timestamp, pa.timestamp("us", "UTC")),
            **{
                name: _empty_as_null(getattr(impressions, name))
                for name in ("marketplace", "category", "seed_item_id")
            },
            "unit_id": _texts([text(one.context.unit_id) or None for one in served]),
            "experiment": _texts([one.arm.experiment for one in served]),
            "arm": _texts([one.arm.name for one in served]),
            "arm_share": pa.array([one.arm.share for one in served], pa.float64()),
            "model_version": _texts([one.arm.version for one in served]),
            "source": _texts([one.decision.source for one in served]),
            "weight": pa.array([one.decision.weight for one in served], pa.float64()),
            "bonus": pa.array([one.decision.bonus for one in served], pa.float64()),
        }
        of_candidate = {
            "item_id": impressions.item_id,
            **{
                name: pa.array(getattr(impressions, name), from_pandas=True)  # NaN becomes null.
                for name in ("price", "ptr", "ad_rate", "fee_rate", "quality")
            },
            "position": _positions(served, impressions.offsets),
        }
        return Piece(pa.table(of_impression), pa.table(of_candidate), impressions.sizes)

    def write(self, pieces: list[Piece]) -> None:
        impressions = pa.concat_tables(piece.impressions for piece in pieces)
        candidates = pa.concat_tables(piece.candidates for piece in pieces)
        sizes = np.concatenate([piece.sizes for piece in pieces])
        repeated = impressions.take(np.repeat(np.arange(len(sizes)), sizes))
        names = [*repeated.column_names, *candidates.column_names]
        rows = pa.table([*repeated.columns, *candidates.columns], names, metadata=FORMAT)
        now = datetime.now(UTC)
        path = self._folder / f"{now:%Y-%m-%d}" / f"{now:%H%M%S}-{secrets.token_hex(6)}.parquet"
        with replacing(path) as file:
            pq.write_table(rows, file, use_dictionary=repeated.column_names)


def _texts(values: Sequence[str | None]) -> pa.Array:
    return pa.array(values, pa.string())


def _empty_as_null(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(column, ""), None, column)


def _positions(served: Sequence[Served], offsets: Ints) -> pa.Array:
    """The slot, from 1, of each candidate that was shown."""
    positions = np.zeros(offsets[-1], np.int32)
    for one, start in zip(served, offsets.tolist(), strict=False):
        for slot, item in enumerate(one.decision.slate or (), 1):
            positions[start + one.candidates.item_id.index(item)] = slot
    return pa.array(positions, mask=positions == 0)

"""Reading an exploration log: a row for each ad shown, with its position and its click."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.errors import InputError
from darwo.ranking.columns import PURCHASED, Column
from darwo.ranking.impressions import codes_of
from darwo.ranking.model import MAX_SLOTS
from darwo.settings.schema import Settings
from darwo.tables.read import place, read_table
from darwo.tables.sources import Source
from darwo.training.upstream.slots import Exploration, NotShuffledError

_COLUMNS = (
    Column("position", aliases=("slot", "rank"), high=1e6, blanks=True),
    Column("clicked", "flag", False, aliases=("click",)),
    PURCHASED,
    Column("impression_id", "text", required=False, blanks=False),
    Column("ptr", "rate", required=False, blanks=False),
)


def read_slots(source: Source, settings: Settings) -> pa.Table:
    """The columns that say whether a log is an exploration log, or has purchases."""
    return read_table(source, _COLUMNS, settings)


def exploration_of(table: pa.Table, source: str) -> Exploration:
    """Rows with no position are candidates that were not shown. Positions count from 0 or 1."""
    if "clicked" not in table.column_names:
        raise NotShuffledError(
            f"{source} has no `clicked` column, as an exploration log has, and no `purchased`, as "
            "an ordinary one has. Add one, or name it under columns in darwo.toml."
        )
    shown = table.filter(pc.greater_equal(table["position"], 0))
    if not len(shown):
        raise InputError(f"{source} has no row with a position. Export the ads that were shown.")
    position, clicked = shown["position"].to_numpy(), shown["clicked"].to_numpy()
    if position.max() > MAX_SLOTS:
        raise NotShuffledError(f"{source} has positions over {MAX_SLOTS}. Export the shown ads.")
    _refuse(shown, position % 1 != 0, "a position that is not a whole number", "Number the slots.")
    _refuse(shown, np.isnan(clicked), "a position but no `clicked`", "Write 0 for no click.")
    slot = position.astype(np.int64) - (position.min() > 0)

    impression = np.arange(len(shown))
    if "impression_id" in shown.column_names:
        impression, _ = codes_of(shown["impression_id"])
    repeated = np.ones(len(shown), bool)
    repeated[np.unique(impression * (slot.max() + 1) + slot, return_index=True)[1]] = False
    remedy = "Give each ad one row, and leave position empty for those not shown."
    _refuse(shown, repeated, "the position of another row in their impression", remedy)

    ptr = shown["ptr"].to_numpy() if "ptr" in shown.column_names else None
    return Exploration(impression, slot, clicked, ptr)


def _refuse(table: pa.Table, faulty: np.typing.NDArray[np.bool_], what: str, remedy: str) -> None:
    if faulty.any():
        example = place(table, int(faulty.argmax()))
        raise InputError(f"{faulty.sum():,} rows have {what}, such as {example}. {remedy}")

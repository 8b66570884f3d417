"""Orders from a table of their own, joined to a log by impression and item."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import Column
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats
from darwo.settings.schema import Settings
from darwo.tables import scratch
from darwo.tables.cells import marked, whole
from darwo.tables.findings import Fault, counted
from darwo.tables.kernels import among, combined, distinct, hashes
from darwo.tables.read import read_table
from darwo.tables.sources import Location, Source, shown

_AMOUNTS = (
    Column("purchased", "count", False, ("purchases", "orders", "conversions")),
    Column("quantity", "count", False, ("qty", "units")),
)
# An order that no ad led to has no impression.
ORDER_COLUMNS = (Column("impression_id", "text", blanks=True), Column("item_id", "text"), *_AMOUNTS)


@dataclass(frozen=True)
class Orders:
    """Hashes of the distinct orders, in a working file that any worker can read."""

    name: str
    count: int
    location: Location

    @classmethod
    def staged(cls, source: Source, settings: Settings, folder: Location) -> "Orders":
        # To ignore a log's own `purchased` must not make an order of every row here.
        mapping = {name: heading for name, heading in settings.columns.items() if heading}
        table = read_table(source, ORDER_COLUMNS, settings.model_copy(update={"columns": mapping}))
        for amount in _AMOUNTS:
            if amount.name in table.column_names:
                table = table.filter(marked(pc.greater(table[amount.name], 0)))
        impressions = hashes(_loosely(whole(table["impression_id"].fill_null(""))))
        pairs = combined(impressions, _loosely(whole(table["item_id"])))
        keys = pa.table({"impression": np.sort(impressions), "pair": np.sort(pairs)})
        scratch.write(folder / "orders", [keys])
        return cls(shown(source), len(distinct(pairs)), folder / "orders")

    def purchased(self, part: Impressions) -> Floats:
        """1 for each row that has an order, else 0."""
        impressions, pairs = (keys.to_numpy() for keys in scratch.read(self.location).columns)
        ids = hashes(_loosely(part.impression_id))
        buyers = np.flatnonzero(among(ids, impressions))
        rows, owners = part.rows_of(buyers), np.repeat(ids[buyers], part.sizes[buyers])
        purchased = np.zeros(len(part.price))
        purchased[rows] = among(combined(owners, _loosely(part.item_id.take(rows))), pairs)
        return purchased

    def unmatched(self, matched: int) -> Fault | None:
        """A note if some orders are in no row of the log, and a fault if all are."""
        if not matched:
            return Fault(
                f"No order in {self.name} matches a row of the log",
                "Check that both spell impression_id and item_id alike, and cover the same days.",
            )
        if matched < self.count:
            what = f"{self.count - matched:,} of {counted(self.count, 'order')} in {self.name}"
            return Fault(f"{what} matched no row of the log")
        return None


def _loosely(ids: pa.Array) -> pa.Array:
    """A decision log keeps spaces and a last .0, which an export of orders may have lost."""
    return pc.replace_substring_regex(pc.ascii_trim_whitespace(ids), r"^(-?\d+)\.0+$", r"\1")

"""Orders from a table of their own, joined to a log by impression and item."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from darwo.errors import InputError
from darwo.ranking.columns import Column
from darwo.ranking.model import Floats, Ints
from darwo.settings.schema import Settings
from darwo.tables import scratch
from darwo.tables.cells import marked, whole, with_column
from darwo.tables.findings import Fault, Findings, counted
from darwo.tables.kernels import among, combined, distinct, hashes
from darwo.tables.read import read_table
from darwo.tables.sources import Location, Source, shown

IMPRESSION_ALIASES = ("query_id", "request_id")
PURCHASE_ALIASES = ("orders", "conversions", "transactions")
CLICK_ALIASES = ("ad_clicks", "total_clicks", "n_clicks", "num_clicks")
ORDER_COLUMNS = (
    Column("impression_id", "text", aliases=IMPRESSION_ALIASES, blanks=True),
    Column("item_id", "text"),
    Column("purchases", "count", False, PURCHASE_ALIASES),
    Column("purchased", "count", False),
    Column("quantity", "count", False, ("qty", "units")),
    Column("clicks", "count", False, CLICK_ALIASES),
    Column("clicked", "count", False),
)
_AMOUNTS = ("purchases", "purchased", "quantity")


def read_orders(source: Source, settings: Settings, others: Sequence[Column] = ()) -> pa.Table:
    """Each row's ids, as `plain_ids` spells them, its number of `purchases`, and `others`.

    Where no column counts purchases, an item that an impression sold is one, in any quantity and
    in however many rows. A table of clicks alone has no `purchases`.
    """
    # To ignore a log's own `purchased` must not make an order of every row here.
    mapping = {name: heading for name, heading in settings.columns.items() if heading}
    own, columns = settings.model_copy(update={"columns": mapping}), (*ORDER_COLUMNS, *others)
    table = read_table(source, columns, own, unremarked=mapping)
    ids = {name: plain_ids(table[name].fill_null("")) for name in ("impression_id", "item_id")}
    for name, values in ids.items():
        table = with_column(table, name, values)
    table = table.filter(pc.not_equal(table["impression_id"], ""))  # No ad led to these.
    amounts = [name for name in _AMOUNTS if name in table.column_names]
    if not amounts and {"clicks", "clicked"} & set(table.column_names):
        return table
    is_order = np.ones(len(table), np.bool_)
    for name in amounts:
        is_order &= marked(pc.greater(table[name], 0))
    if amounts and amounts[0] != "quantity":
        purchases = np.where(is_order, table[amounts[0]].to_numpy(), 0)
    else:
        pairs = table.select(list(ids)).filter(is_order).to_pandas(types_mapper=pd.ArrowDtype)
        purchases = np.zeros(len(table))
        purchases[is_order] = ~pairs.duplicated()
    return with_column(table.drop_columns(amounts), "purchases", purchases)


def plain_ids(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Without the spaces and the last .0 that a decision log keeps, and an export may have lost."""
    return pc.replace_substring_regex(pc.ascii_trim_whitespace(whole(ids)), r"^(-?\d+)\.0+$", r"\1")


@dataclass(frozen=True)
class Orders:
    """Hashes of the distinct orders, in a working file that any worker can read."""

    name: str
    count: int
    location: Location

    @classmethod
    def staged(cls, source: Source, settings: Settings, folder: Location) -> "Orders":
        table = read_orders(source, settings)
        if "purchases" not in table.column_names:
            raise InputError(
                f"{shown(source)} has clicks, and does not say which rows are orders. "
                "Add a column purchased, or keep only the orders and remove the clicks."
            )
        table = table.filter(pc.greater(table["purchases"], 0))
        impressions = hashes(whole(table["impression_id"]))
        pairs = combined(impressions, whole(table["item_id"]))
        keys = pa.table({"impression": np.sort(impressions), "pair": np.sort(pairs)})
        scratch.write(folder / "orders", [keys])
        return cls(shown(source), len(distinct(pairs)), folder / "orders")

    def purchased(self, impression_id: pa.Array, item_id: pa.Array, sizes: Ints) -> Floats:
        """1 for each item that has an order, else 0. Each impression has `sizes` of the items."""
        impressions, pairs = (keys.to_numpy() for keys in scratch.read(self.location).columns)
        ids = hashes(plain_ids(impression_id))
        bought = among(ids, impressions)
        rows = np.flatnonzero(np.repeat(bought, sizes))
        owners = np.repeat(ids[bought], sizes[bought])
        purchased = np.zeros(len(item_id))
        purchased[rows] = among(combined(owners, plain_ids(item_id.take(rows))), pairs)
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


def with_orders(log: pa.Table, source: Source, settings: Settings) -> pa.Table:
    """A log that is in memory, with `purchased` from a table of orders."""
    with scratch.working_folder(settings.reading.spill_folder) as folder:
        orders = Orders.staged(source, settings, folder)
        impression_id, item_id = whole(log["impression_id"]), whole(log["item_id"].fill_null(""))
        purchased = orders.purchased(impression_id, item_id, np.ones(len(log), np.int64))
    findings = Findings()
    if fault := orders.unmatched(int(purchased.sum())):
        findings.add_file(fault, None)
    findings.report([])
    return with_column(log, "purchased", purchased)

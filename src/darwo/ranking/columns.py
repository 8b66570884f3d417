"""The columns of an impression log and the fields of a request, declared once."""

import math
from dataclasses import dataclass
from typing import Literal

MAX_PRICE = 1e15
"""Far above any real price, and low enough that no score or deviation overflows."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["text", "number", "rate", "percent", "flag", "time"] = "number"
    """`6%` is 0.06 in a rate, which lies in [0, 1], and 6 in a percent."""
    required: bool = True
    aliases: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    blanks: bool | None = None
    """Whether cells may be empty. By default they may in a column that is not required."""


IMPRESSION_ID = Column("impression_id", "text")
TIMESTAMP = Column("timestamp", "time", required=False, blanks=False)

LABELS = tuple(
    Column(name, "text", required=False)
    for name in ("placement", "marketplace", "category", "seed_item_id")
)
"""What a request says of its impression. A missing label is the empty string."""

REQUEST_COLUMNS = (
    Column("item_id", "text"),
    Column("price", low=0, high=MAX_PRICE),
    Column("ptr", "rate"),
    Column("ad_rate", "rate"),
    Column("fee_rate", "rate", required=False),
    Column("quality", required=False),
)
"""What a request says of each candidate, in the order that a decision takes them."""

CONTEXT_COLUMNS = (IMPRESSION_ID, TIMESTAMP, *LABELS)
"""A log's columns that are the same on all rows of an impression."""
CANDIDATE_COLUMNS = (*REQUEST_COLUMNS, Column("purchased", "flag", required=False))
LOG_COLUMNS = CONTEXT_COLUMNS + CANDIDATE_COLUMNS

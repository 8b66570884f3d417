"""The columns of an impression log and the fields of a request, declared once."""

import math
from dataclasses import dataclass
from typing import Literal

MAX_PRICE = 1e15
"""Far above any real price, and low enough that no score or deviation overflows."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["text", "number", "rate", "percent", "flag", "count", "time"] = "number"
    """`6%` is 0.06 in a rate, which lies in [0, 1], and 6 in a percent. A count is a
    number that may also be written as true or false."""
    required: bool = True
    aliases: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    blanks: bool | None = None
    """Whether cells may be empty. By default they may in a column that is not required."""
    null_words: bool = False
    """Whether text such as NULL, None and NA is an empty cell. By default it is an id."""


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

SAMPLE_WEIGHT = Column("sample_weight", required=False, low=math.ulp(0), high=1e12)
"""How many impressions this one stands for. An empty cell is 1."""
MODEL_VERSION = Column("model_version", "text", required=False, null_words=True)
"""The darwo model that served the impression. Empty if the team's own ranker did."""
POSITION = Column("position", required=False, high=1e6)
"""The slot that the candidate was shown in, from 1. Empty if it was not shown."""
PURCHASED = Column("purchased", "flag", required=False)

CONTEXT_COLUMNS = (IMPRESSION_ID, TIMESTAMP, *LABELS, SAMPLE_WEIGHT, MODEL_VERSION)
"""A log's columns that are the same on all rows of an impression."""
CANDIDATE_COLUMNS = (*REQUEST_COLUMNS, POSITION, PURCHASED)
LOG_COLUMNS = CONTEXT_COLUMNS + CANDIDATE_COLUMNS
ABSENT_IF_BLANK = (TIMESTAMP, SAMPLE_WEIGHT, MODEL_VERSION, POSITION, PURCHASED)
"""A log that leaves one of these empty in every row does not have it."""

"""What callers send. These types check each request, and the OpenAPI page is drawn from them."""

import math
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct, defstruct

from darwo.ranking.aggregates import AGGREGATE_NAMES
from darwo.ranking.columns import LABELS, MAX_PRICE, REQUEST_COLUMNS, Column
from darwo.ranking.decision import Decision
from darwo.ranking.model import MAX_SLOTS

MAX_IMPRESSIONS = 100_000

Id = str | int
Name = Annotated[str, Meta(max_length=1000)] | int | None
Slots = Annotated[int, Meta(ge=1, le=MAX_SLOTS)] | None


def _value_type(column: Column) -> Any:
    if column.kind == "text":
        return Id
    low, high = (0, 1) if column.kind == "rate" else (column.low, column.high)
    # The decider checks the range for every interface. Here it only documents.
    ends = {name: end for name, end in (("minimum", low), ("maximum", high)) if math.isfinite(end)}
    number: Any = Annotated[float, Meta(extra_json_schema=ends)]
    return number if column.required else number | None


def _candidates_type(name: str, meaning: str, shape: Callable[[Any], Any]) -> Any:
    fields: list[Any] = [
        (column.name, shape(_value_type(column)))
        if column.required
        else (column.name, shape(_value_type(column)) | None, None)
        for column in REQUEST_COLUMNS
    ]
    return defstruct(name, fields, namespace={"__doc__": meaning}, gc=False)


def _aggregate(name: str) -> tuple[str, Any]:
    most = 1 if name.startswith(("ptr", "ad_rate")) else MAX_PRICE
    return name, Annotated[float, Meta(ge=0, le=most)]


Columns = _candidates_type(
    "Columns",
    "The candidates as lists of equal length. The faster form.",
    lambda value: tuple[value, ...],  # type: ignore[valid-type]
)
Row = _candidates_type("Row", "One candidate.", lambda value: value)
Features: Any = defstruct(
    "Features",
    map(_aggregate, AGGREGATE_NAMES),
    namespace={"__doc__": "The aggregates of the recall set: all of them, or leave this out."},
)
Labels: Any = defstruct(
    "Labels", [(label.name, Name, None) for label in LABELS], kw_only=True, gc=False
)


class Context(Labels, kw_only=True, gc=False):  # type: ignore[misc, call-arg]
    """Where the ads appear and who sees them."""

    slots: Annotated[Slots, Meta(description="Asks for fewer ads than the placement has.")] = None
    unit_id: Annotated[Name, Meta(description="Assigns an experiment's arm.")] = None
    impression_id: Annotated[Name, Meta(description="Names it in the decision log.")] = None


class RerankRequest(Context):
    candidates: Columns | list[Row]  # type: ignore[valid-type]


class WeightRequest(Context):
    features: Features | None = None


class BatchRequest(Struct):
    impressions: list[RerankRequest]


class BatchAnswer(Struct):
    decisions: list[Decision]


def text(value: Id | None) -> str:
    """An id as a log holds it: an integer is its digits, and an absent one is empty."""
    return "" if value is None else str(value)

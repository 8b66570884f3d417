"""What callers send. These types check each request, and the OpenAPI page is drawn from them."""

from typing import Annotated, Any, Generic, TypeVar

import msgspec
import pydantic_core
from msgspec import Meta, Struct

from darwo.errors import InputError
from darwo.ranking.aggregates import AGGREGATE_NAMES
from darwo.ranking.columns import MAX_PRICE
from darwo.ranking.decision import Decision

MAX_SLOTS = 100

Id = str | int
Slots = Annotated[int, Meta(ge=1, le=MAX_SLOTS)] | None
Name = Annotated[str, Meta(max_length=1000)] | int | None
# The decider checks these ranges for every interface. Here they only document.
Price = Annotated[float, Meta(extra_json_schema={"minimum": 0, "maximum": MAX_PRICE})]
Rate = Annotated[float, Meta(extra_json_schema={"minimum": 0, "maximum": 1})]


class Columns(Struct, gc=False):
    """The candidates as lists of equal length. The faster form."""

    item_id: list[Id]
    price: list[Price]
    ptr: list[Rate]
    ad_rate: list[Rate]
    fee_rate: list[Rate | None] | None = None
    quality: list[float | None] | None = None


class Row(Struct, gc=False):
    """One candidate."""

    item_id: Id
    price: Price
    ptr: Rate
    ad_rate: Rate
    fee_rate: Rate | None = None
    quality: float | None = None


class Context(Struct, kw_only=True, gc=False):
    """Where the ads appear and who sees them."""

    placement: Name = None
    marketplace: Name = None
    category: Name = None
    seed_item_id: Name = None
    slots: Annotated[Slots, Meta(description="Asks for fewer ads than the placement has.")] = None
    unit_id: Annotated[Name, Meta(description="Assigns an experiment's arm.")] = None
    impression_id: Annotated[Name, Meta(description="Names it in the decision log.")] = None


class RerankRequest(Context, gc=False):
    candidates: Columns | list[Row]


def _aggregate(name: str) -> tuple[str, Any]:
    most = 1 if name.startswith(("ptr", "ad_rate")) else MAX_PRICE
    return name, Annotated[float, Meta(ge=0, le=most)]


Features = msgspec.defstruct(
    "Features",
    map(_aggregate, AGGREGATE_NAMES),
    namespace={"__doc__": "The aggregates of the recall set: all of them, or leave this out."},
)


class WeightRequest(Context, gc=False):
    features: Features | None = None  # type: ignore[valid-type]


class BatchRequest(Struct):
    impressions: list[RerankRequest]


class BatchAnswer(Struct):
    decisions: list[Decision]


T = TypeVar("T")


class Parser(Generic[T]):
    """Makes a request of one kind, or raises an InputError that names the field."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind).decode

    def from_json(self, body: bytes) -> T:
        try:
            return self._decode(body)
        except msgspec.ValidationError as error:
            raise _naming_the_field(error) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            pass
        # Python writes NaN and Infinity into JSON. Read on, so that the error can say where.
        try:
            fields = pydantic_core.from_json(body, allow_inf_nan=True)
        except ValueError as error:
            raise InputError(f"The body is not JSON: {error}.") from None
        return self.from_fields(fields)

    def from_fields(self, fields: object) -> T:
        try:
            return msgspec.convert(fields, self._kind)
        except msgspec.ValidationError:
            pass
        try:
            # Rows and ids taken from a DataFrame hold NumPy's own scalars.
            return msgspec.convert(msgspec.to_builtins(fields, enc_hook=_plain), self._kind)
        except msgspec.ValidationError as error:
            raise _naming_the_field(error) from None


def text(value: Id | None) -> str:
    """An id as a log holds it: an integer is its digits, and an absent one is empty."""
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else [repr(value)]


def _naming_the_field(error: msgspec.ValidationError) -> InputError:
    cause, _, field = str(error).partition(" - at `$")
    return InputError(f"{field.strip('.`') or 'The request'}: {cause}.")

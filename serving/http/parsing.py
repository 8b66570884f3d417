"""From a body, or from Python values, to a request. Each error names its field."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct

from darwo.errors import InputError, TooLargeError
from darwo.ranking.model import MAX_CANDIDATES
from darwo.serving.http.request import MAX_IMPRESSIONS, BatchRequest, Context, RerankRequest

LARGE_BYTES = 2**19
"""Decoding holds the interpreter's lock, so a larger body goes in steps, with pauses between."""
MAX_VALUES = 1_000_000
"""In one impression: 50 for each candidate. The cost of decoding goes by values, not bytes."""
STEP_SECONDS = 0.005
PAUSE_SECONDS = 0.001

T = TypeVar("T")


class Parser(Generic[T]):
    """Makes a request of one kind, or raises an InputError."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind).decode
        self._one_at_a_time = asyncio.Lock()

    async def from_json(self, body: bytes) -> T:
        if len(body) <= LARGE_BYTES:
            return await _decoded(self._decode, body)
        async with self._one_at_a_time:
            request = await self._from_large_json(body)
            await _pause(body)
            return request

    async def _from_large_json(self, body: bytes) -> T:
        _check_values(body)
        return await _decoded(self._decode, body)

    def from_fields(self, fields: object) -> T:
        try:
            return msgspec.convert(fields, self._kind)
        except msgspec.ValidationError:
            pass
        try:
            return msgspec.convert(plain(fields), self._kind)
        except msgspec.ValidationError as error:
            raise _naming_the_field(error) from None


class _Unread(Context):
    """An impression whose candidates are still JSON."""

    candidates: Raw


class _UnreadBatch(Struct):
    impressions: list[_Unread]


class BatchParser(Parser[BatchRequest]):
    """Decodes a large batch a few impressions at a time."""

    def __init__(self) -> None:
        super().__init__(BatchRequest)
        self._outline = msgspec.json.Decoder(_UnreadBatch).decode
        self._candidates = msgspec.json.Decoder(RerankRequest.__annotations__["candidates"]).decode

    def from_fields(self, fields: object) -> BatchRequest:
        batch = super().from_fields(fields)
        _check_batch(len(batch.impressions))
        return batch

    async def _from_large_json(self, body: bytes) -> BatchRequest:
        impressions: list[Any] = (await _decoded(self._outline, body)).impressions
        _check_batch(len(impressions))
        step_ends = 0.0
        for place, unread in enumerate(impressions):
            if monotonic() > step_ends:
                await _pause(body)
                step_ends = monotonic() + STEP_SECONDS
            if len(unread.candidates) > LARGE_BYTES:
                _check_values(bytes(unread.candidates))
            within = f"impressions[{place}].candidates"
            fields = msgspec.structs.asdict(unread)
            fields["candidates"] = await _decoded(self._candidates, unread.candidates, within)
            impressions[place] = RerankRequest(**fields)
        return BatchRequest(impressions)


def plain(fields: object) -> Any:
    """With lists, dicts and Python's scalars in place of NumPy's and pandas'."""
    return msgspec.to_builtins(fields, enc_hook=_plain_value)


def _plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    # What is neither an array nor a DataFrame goes in a list, which no field takes.
    return dict(value.items()) if hasattr(value, "columns") else [repr(value)]


async def _decoded(decode: Callable[[bytes], T], body: bytes, within: str = "") -> T:
    try:
        try:
            return decode(body)
        except msgspec.DecodeError as error:
            if "invalid character" not in str(error):
                raise
        return decode(await _with_infinite_numbers(bytes(body)))
    except msgspec.ValidationError as error:
        raise _naming_the_field(error, within) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from None


async def _with_infinite_numbers(body: bytes) -> bytes:
    """With 1e999 for each NaN and Infinity outside a string, which Python writes into JSON.

    The decoder then names the field that holds one, and skips it in a field that is not used.
    """
    await _pause(body)
    unescaped = body.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in body else body
    await _pause(body)
    in_string = np.logical_xor.accumulate(np.frombuffer(unescaped, np.uint8) == ord('"'))
    marked = np.frombuffer(body, np.uint8).copy()
    # JSON has no byte 0, so it can mark the capitals of the words to replace.
    marked[((marked == ord("N")) | (marked == ord("I"))) & ~in_string] = 0
    await _pause(body)
    replaced = marked.tobytes().replace(b"\0a\0", b"1e999")
    await _pause(body)
    replaced = replaced.replace(b"\0nfinity", b"1e999")
    await _pause(body)
    return replaced


async def _pause(body: bytes) -> None:
    """Lets other callers be answered during a large body. That takes several turns of the loop."""
    if len(body) > LARGE_BYTES:
        await asyncio.sleep(PAUSE_SECONDS)


def _check_batch(size: int) -> None:
    if size > MAX_IMPRESSIONS:
        raise TooLargeError(f"impressions has over {MAX_IMPRESSIONS:,}. Send them in parts.")


def _check_values(impression: bytes) -> None:
    if impression.count(b",") > MAX_VALUES:
        raise TooLargeError(
            f"An impression has over {MAX_VALUES:,} values. Send at most {MAX_CANDIDATES:,} "
            "candidates, without the fields that darwo does not use."
        )


def _naming_the_field(error: msgspec.ValidationError, within: str = "") -> InputError:
    cause, _, field = str(error).partition(" - at `$")
    cause = cause.replace("Number out of range", "Expected a finite number, got NaN or infinity")
    return InputError(f"{(within + field).strip('.`') or 'The request'}: {cause}.")

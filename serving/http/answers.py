"""Answers as JSON, and the status and headers that go with each error."""

import asyncio
import logging

import msgspec

from darwo.errors import InputError, TooLargeError
from darwo.serving.http.request import BatchAnswer

_STEP_DECISIONS = 5000
EXTRA_HEADERS: dict[int, list[tuple[bytes, bytes]]] = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    429: [(b"retry-after", b"1")],
}
encode_json = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


async def encoded_in_steps(answer: object) -> bytes:
    """Lets other callers be answered during a long batch, which it empties as it goes."""
    if not isinstance(answer, BatchAnswer):
        return encode_json(answer)
    parts = []
    while answer.decisions:
        parts.append(encode_json(answer.decisions[:_STEP_DECISIONS])[1:-1])
        del answer.decisions[:_STEP_DECISIONS]
        await asyncio.sleep(0)
    return b'{"decisions":[%s]}' % b",".join(parts)


def explained(error: Exception) -> tuple[int, bytes]:
    status, reason = 400, str(error)
    if isinstance(error, Refusal):
        status = error.status
    elif isinstance(error, TooLargeError):
        status = 413
    elif not isinstance(error, InputError):
        log.error("A request failed.", exc_info=error)
        status, reason = 500, "The service failed. Its log has the cause."
    return status, encode_json({"error": reason})

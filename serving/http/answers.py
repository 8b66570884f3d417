"""The status, headers and JSON with which the service answers an error."""

import logging

import msgspec

from darwo.errors import InputError, TooLargeError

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

"""The front of the service: it guards every route, and answers the decision endpoints itself.

BentoML's own request path costs several times what a decision does, has no limit on a body,
and picks a decoder by content type. So no request body gets past this layer: BentoML is left
with the pages, the schemas and the health checks.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from hmac import compare_digest
from time import perf_counter
from typing import Any

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from darwo.errors import InputError, TooLargeError
from darwo.serving.http import request_metrics

MAX_BODY_BYTES = 8 * 2**20
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES
BODY_SECONDS = 10

Answer = Callable[[bytes], Awaitable[object]]
Headers = Sequence[tuple[bytes, bytes]]

_EXTRA_HEADERS: dict[int, Headers] = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    429: [(b"retry-after", b"1")],
}
# BentoML's page would otherwise load Google Tag Manager into each visitor's browser.
_OWN_CONTENT_ONLY = (
    b"content-security-policy",
    b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:",
)
_encode = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Gateway:
    def __init__(
        self, pages: ASGIApp, routes: Mapping[str, Answer], token: str, max_in_flight: int
    ) -> None:
        self._pages = pages
        self._routes = routes
        self._token = token.encode()
        self._max_in_flight = max_in_flight
        self._in_flight = 0
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        started = perf_counter()
        path = scope["path"]
        answer = self._routes.get(path)
        try:
            headers = dict(scope["headers"])
            if answer and self._token:
                self._check_token(headers.get(b"authorization", b""))
            body = await self._read_body(headers, receive)
            if answer and scope["method"] == "POST":
                status, content = 200, await self._answer(answer, body)
            elif answer:
                raise Refusal(405, f"{path} takes POST.")
            elif scope["method"] in ("GET", "HEAD"):
                return await self._show_page(scope, receive, send)
            else:
                raise Refusal(404, f"No such endpoint. POST to {', '.join(self._routes)}.")
        except Exception as error:
            status, content = _explained(error)
        await _respond(send, status, _encode(content))
        request_metrics.count(path if answer else "other", status, perf_counter() - started)
        return None

    def _check_token(self, authorization: bytes) -> None:
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() != b"bearer" or not compare_digest(token.strip(), self._token):
            raise Refusal(401, "Send the service's token as `Authorization: Bearer TOKEN`.")

    async def _read_body(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
        _check_size(int(headers.get(b"content-length", 0)))
        message = await receive()
        if message.get("more_body"):
            return await self._read_in_parts(message, receive)
        return _body_of(message)

    async def _read_in_parts(self, message: Message, receive: Receive) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while True:
                    part = _body_of(message)
                    body += part
                    self._held_bytes += len(part)
                    _check_size(len(body))
                    if not message["more_body"]:
                        return bytes(body)
                    if self._held_bytes > MAX_HELD_BYTES:
                        raise _overloaded()
                    message = await receive()
        except TimeoutError:
            raise Refusal(408, f"The body took over {BODY_SECONDS} seconds to arrive.") from None
        finally:
            self._held_bytes -= len(body)

    async def _answer(self, answer: Answer, body: bytes) -> object:
        if self._in_flight >= self._max_in_flight or self._held_bytes > MAX_HELD_BYTES:
            raise _overloaded()
        self._in_flight += 1
        self._held_bytes += len(body)
        try:
            # A decision never yields. Without this the queue would stay in the event loop,
            # where nobody counts it.
            await asyncio.sleep(0)
            return await answer(body)
        finally:
            self._in_flight -= 1
            self._held_bytes -= len(body)

    async def _show_page(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], _OWN_CONTENT_ONLY]
            await send(message)

        await self._pages(scope, receive, send_with_policy)


def _body_of(message: Message) -> bytes:
    if message["type"] == "http.disconnect":
        raise Refusal(400, "The caller hung up.")
    body: bytes = message["body"]
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"The body is over {MAX_BODY_BYTES >> 20} MB. Send it in parts.")


def _overloaded() -> Refusal:
    return Refusal(429, "The service is overloaded. Try again shortly, or add workers.")


def _explained(error: Exception) -> tuple[int, Any]:
    if isinstance(error, Refusal):
        return error.status, {"error": str(error)}
    if isinstance(error, InputError):
        return 413 if isinstance(error, TooLargeError) else 400, {"error": str(error)}
    log.error("A request failed.", exc_info=error)
    return 500, {"error": "The service failed. Its log has the cause."}


async def _respond(send: Send, status: int, body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    headers += _EXTRA_HEADERS.get(status, ())
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})

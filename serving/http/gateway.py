"""The front of the service: it guards every route, and answers the decision endpoints itself.

BentoML's own request path costs several times what a decision does, has no limit on a body,
and picks a decoder by content type. So no request body gets past this layer: BentoML is left
with the pages, the schemas and the health checks.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from hmac import compare_digest
from time import perf_counter
from typing import Any

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from darwo.errors import InputError, TooLargeError
from darwo.serving.http import pickled, request_metrics

MAX_BODY_BYTES = 8 * 2**20
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES
BODY_SECONDS = 10
SHORTCUT_PATH = "/rerank"
SHORTCUT_BYTES = 2**16
JSON = b"application/json"

Answer = Callable[[bytes], Coroutine[Any, Any, object]]
Reply = Callable[[int, bytes], None]
Headers = Sequence[tuple[bytes, bytes]]

_EXTRA_HEADERS: dict[int, Headers] = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    429: [(b"retry-after", b"1")],
}
_OWN_CONTENT_ONLY = (
    b"content-security-policy",
    b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:",
)
encode_json = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Gateway:
    """An ASGI application. `internal_routes` answer BentoML's pickles, on a dependency alone."""

    def __init__(
        self,
        pages: ASGIApp,
        routes: Mapping[str, Answer],
        token: str,
        max_in_flight: int,
        internal_routes: Mapping[str, Answer] | None = None,
    ) -> None:
        self._pages = pages
        self._routes = routes
        self._internal_routes = internal_routes
        self._token = token.encode()
        self._max_in_flight = max_in_flight
        self._in_flight = 0
        self._waiting: list[tuple[bytes, Reply, float]] = []
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        started = perf_counter()
        path = scope["path"]
        headers = dict(scope["headers"])
        routes, kind, encode = self._routes, JSON, encode_json
        if self._internal_routes and headers.get(b"content-type") == pickled.MEDIA_TYPE:
            routes, kind, encode = self._internal_routes, pickled.MEDIA_TYPE, pickled.dumps
        answer = routes.get(path)
        try:
            if answer and not self._has_token(headers):
                raise Refusal(401, "Send the service's token as `Authorization: Bearer TOKEN`.")
            body = await self._read_body(headers, receive)
            if answer and scope["method"] == "POST":
                status, content = 200, encode(await self._answer(answer, body))
            elif answer:
                raise Refusal(405, f"{path} takes POST.")
            elif scope["method"] in ("GET", "HEAD"):
                return await self._show_page(scope, receive, send)
            else:
                raise Refusal(404, f"No such endpoint. POST to {', '.join(routes)}.")
        except Exception as error:
            kind, (status, content) = JSON, explained(error)
        await _respond(send, status, kind, content)
        request_metrics.count(path if answer else "other", status, perf_counter() - started)
        return None

    def takes_shortcut(self, headers: Mapping[bytes, bytes]) -> bool:
        """Whether a request for SHORTCUT_PATH is small, in JSON, and due no refusal."""
        return (
            0 < int(headers.get(b"content-length", 0)) <= SHORTCUT_BYTES
            and self._in_flight + len(self._waiting) < self._max_in_flight
            and headers.get(b"content-type") != pickled.MEDIA_TYPE
            and self._has_token(headers)
        )

    def answer_soon(self, body: bytes, reply: Reply, loop: asyncio.AbstractEventLoop) -> None:
        """Answer on the loop's next turn, with no task, along with all else that has arrived."""
        if not self._waiting:
            loop.call_soon(self.answer_waiting)
        self._waiting.append((body, reply, perf_counter()))

    def answer_waiting(self) -> None:
        """Each step for all requests in turn, which keeps its code in the processor's caches."""
        waiting, self._waiting = self._waiting, []
        answer = self._routes[SHORTCUT_PATH]
        outcomes = [_outcome(answer(body)) for body, _, _ in waiting]
        for (_, reply, _), outcome in zip(waiting, outcomes, strict=True):
            reply(*outcome)
        now = perf_counter()
        for (_, _, started), (status, _) in zip(waiting, outcomes, strict=True):
            request_metrics.count(SHORTCUT_PATH, status, now - started)

    def _has_token(self, headers: Mapping[bytes, bytes]) -> bool:
        if not self._token:
            return True
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and compare_digest(token.strip(), self._token)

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


def _outcome(answering: Coroutine[Any, Any, object]) -> tuple[int, bytes]:
    """The status and body from a coroutine that waits for nothing."""
    try:
        answering.send(None)
        raise RuntimeError(f"{SHORTCUT_PATH} waited for something.")
    except StopIteration as finished:
        return 200, encode_json(finished.value)
    except Exception as error:
        return explained(error)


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


def explained(error: Exception) -> tuple[int, bytes]:
    """The status and the body with which to answer an error."""
    status, reason = 400, str(error)
    if isinstance(error, Refusal):
        status = error.status
    elif isinstance(error, TooLargeError):
        status = 413
    elif not isinstance(error, InputError):
        log.error("A request failed.", exc_info=error)
        status, reason = 500, "The service failed. Its log has the cause."
    return status, encode_json({"error": reason})


async def _respond(send: Send, status: int, kind: bytes, body: bytes) -> None:
    headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
    headers += _EXTRA_HEADERS.get(status, ())
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})

"""The front of the service: it guards every route, and answers the decision endpoints itself.

BentoML's own request path costs several times what a decision does, has no limit on a body,
and picks a decoder by content type. So no request body gets past this layer: BentoML is left
with the pages, the schemas and the health checks.
"""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from hmac import compare_digest
from time import perf_counter
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from darwo.errors import TooLargeError
from darwo.serving.http import pickled, request_metrics, shortcut
from darwo.serving.http.answers import EXTRA_HEADERS, Refusal, encoded_in_steps, explained

MAX_BODY_BYTES = 8 * 2**20
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES
BODY_SECONDS = 10
JSON = b"application/json"

Answer = Callable[[bytes], Coroutine[Any, Any, object]]

_OWN_CONTENT_ONLY = (
    b"content-security-policy",
    b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:",
)


class Gateway:
    """An ASGI application. `internal_routes` answer BentoML's pickles, on a dependency alone.

    A `ShortcutProtocol` hands the requests that `takes_shortcut` allows to `answer_soon`.
    """

    def __init__(
        self,
        pages: ASGIApp,
        routes: Mapping[str, Answer],
        token: str,
        max_in_flight: int,
        internal_routes: Mapping[str, Answer] | None = None,
        shortcut_steps: Sequence[shortcut.Step] = (),
    ) -> None:
        self.shortcut = shortcut.Shortcut(shortcut_steps)
        self._pages = pages
        self._routes = routes
        self._internal_routes = internal_routes
        self._token = token.encode()
        self._max_in_flight = max_in_flight
        self._in_flight = 0
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        started = perf_counter()
        path = scope["path"]
        headers = dict(scope["headers"])
        routes, kind = self._routes, JSON
        if self._internal_routes and headers.get(b"content-type") == pickled.MEDIA_TYPE:
            routes, kind = self._internal_routes, pickled.MEDIA_TYPE
        answer = routes.get(path)
        try:
            if answer and not self._has_token(headers):
                raise Refusal(401, "Send the service's token as `Authorization: Bearer TOKEN`.")
            body = await self._read_body(headers, receive, wanted=bool(answer))
            if answer and scope["method"] == "POST":
                status, decided = 200, await self._answer(answer, body)
                content = (
                    await encoded_in_steps(decided) if kind is JSON else pickled.dumps(decided)
                )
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
        """Whether a request for the shortcut's path is small, in JSON, and has the token."""
        return (
            0 < int(headers.get(b"content-length", 0)) <= shortcut.MAX_BODY_BYTES
            and headers.get(b"content-type") != pickled.MEDIA_TYPE
            and self._has_token(headers)
        )

    def answer_soon(
        self, body: bytes, reply: shortcut.Reply, loop: asyncio.AbstractEventLoop
    ) -> None:
        if self._in_flight + len(self.shortcut.waiting) < self._max_in_flight:
            self.shortcut.add(body, reply, loop)
        else:
            reply(*explained(_overloaded()))
            request_metrics.count(shortcut.PATH, 429, 0)

    def _has_token(self, headers: Mapping[bytes, bytes]) -> bool:
        if not self._token:
            return True
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and compare_digest(token.strip(), self._token)

    async def _read_body(
        self, headers: Mapping[bytes, bytes], receive: Receive, wanted: bool
    ) -> bytes:
        _check_size(int(headers.get(b"content-length", 0)))
        message = await receive()
        if message.get("more_body"):
            return await self._read_in_parts(message, receive, wanted)
        return _body_of(message)

    async def _read_in_parts(self, message: Message, receive: Receive, wanted: bool) -> bytes:
        """A page's body is only counted: a caller with no token must take up no room."""
        body, size = bytearray(), 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while True:
                    part = _body_of(message)
                    _check_size(size := size + len(part))
                    if wanted:
                        body += part
                        self._held_bytes += len(part)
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


async def _respond(send: Send, status: int, kind: bytes, body: bytes) -> None:
    headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
    headers += EXTRA_HEADERS.get(status, ())
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})

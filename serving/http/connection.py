"""One caller's connection: uvicorn's protocol, with the limits that it lacks and a shortcut.

uvicorn limits neither a request's headers, nor the time that it takes to arrive, nor the number
of connections. And its task, events and timer for each request cost as much as a decision does.
"""

import asyncio
import resource
from heapq import nlargest
from time import monotonic
from typing import Any

from uvicorn.config import HTTP_PROTOCOLS
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from darwo.serving.http import request_metrics, shortcut
from darwo.serving.http.answers import Refusal, explained
from darwo.serving.http.gateway import BODY_SECONDS, Gateway

MAX_HEADER_BYTES = 2**16
MAX_HEADERS = 1000
MAX_PIPELINED = 256
MAX_CONNECTIONS = 8192
IDLE_SECONDS = 75  # Longer than a load balancer's usual 60.
WATCH_SECONDS = 1
# The limits are checked between pieces of this size.
_PIECE_BYTES = 2**14
_SHORTCUT_URL = shortcut.PATH.encode()
_ANSWER = b"%s%scontent-type: application/json\r\ncontent-length: %d\r\n%s\r\n%s"


def install() -> None:
    """For every uvicorn server in this process: BentoML's workers take no option for it."""
    HTTP_PROTOCOLS["auto"] = f"{__name__}:Connection"


class Connection(HttpToolsProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # With tracing the gateway is wrapped, and every request must go through the wrapper.
        self._gateway = self.config.app if isinstance(self.config.app, Gateway) else None
        self.ws_protocol_class = None  # A WebSocket would leave these limits behind.
        self._first_in_line: RequestResponseCycle | None = None
        self._body: list[bytes] | None = None  # Of a request that takes the shortcut.
        self._unanswered = self._keep_alive = False
        self._header_bytes = 0
        self._refused = self._was_overdue = False
        self._since = monotonic()
        self._patience = BODY_SECONDS  # For the first request, as for each part of one.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _PipelineFlow(transport, self.pipeline)
        self._watching = self.loop.call_later(WATCH_SECONDS, self._watch)
        self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watching.cancel()
        if self._first_in_line:  # uvicorn tells only the last of the pipelined requests.
            self._first_in_line.disconnected = True
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        start = 0
        while start < len(data) and not (self._refused or self.transport.is_closing()):
            piece = data[start : start + min(_PIECE_BYTES, MAX_HEADER_BYTES - self._header_bytes)]
            start += len(piece)
            self._header_bytes += len(piece)  # Until the parser finds a body, or an end.
            HttpToolsProtocol.data_received(self, piece)
            if self._header_bytes and (
                self._header_bytes >= MAX_HEADER_BYTES or len(self.headers or ()) > MAX_HEADERS
            ):
                self._refuse(431, f"The headers are over {MAX_HEADER_BYTES >> 10} KB.")
            elif len(self.pipeline) > MAX_PIPELINED:
                self.transport.abort()

    def on_message_begin(self) -> None:
        if self._unanswered and self._gateway:  # Pipelined answers must keep their order.
            self._gateway.shortcut.answer_all()
        self._since, self._patience = monotonic(), BODY_SECONDS
        HttpToolsProtocol.on_message_begin(self)

    def on_headers_complete(self) -> None:
        self._since, self._header_bytes = monotonic(), 0
        if (
            self.url == _SHORTCUT_URL
            and self._gateway
            and self.parser.get_method() == b"POST"
            and not (self.expect_100_continue or self.flow.write_paused or self._owes_an_answer())
            and not self.parser.should_upgrade()
            and self._gateway.takes_shortcut(dict(self.headers))
        ):
            self._body = []
        else:
            super().on_headers_complete()
            if not self.pipeline:
                self._first_in_line = self.cycle

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if self._body is None:
            super().on_body(body)
        else:
            self._body.append(body)

    def on_message_complete(self) -> None:
        self._header_bytes, self._patience = 0, IDLE_SECONDS
        if self._body is None or self._gateway is None:
            return super().on_message_complete()
        body, self._body, self._unanswered = b"".join(self._body), None, True
        parser = self.parser
        self._keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        return self._gateway.shortcut.add(body, self._reply, self.loop)

    def _reply(self, status: int, content: bytes) -> None:
        self._unanswered = False
        if self.transport.is_closing():
            return
        # uvicorn brings the deadline forward when the server is to stop.
        keep_alive = self._keep_alive and monotonic() < self.deadline
        self._write(status, content, keep_alive)
        if not keep_alive:
            self.transport.close()

    def on_response_complete(self) -> None:
        if self._patience == IDLE_SECONDS:
            self._since = monotonic()
        self._first_in_line = self.pipeline[-1][0] if self.pipeline else None
        super().on_response_complete()

    def shutdown(self) -> None:
        if self._body is None and not self._unanswered:
            super().shutdown()
        else:
            self.deadline = 0

    def _owes_an_answer(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _patience_used(self) -> float:
        """The share of its time that the caller has used up. 0 while it waits for the service."""
        is_served = self.pipeline or (self._owes_an_answer() and not self.cycle.more_body)
        if is_served and not self.flow.write_paused:
            self._since = monotonic()
        return (monotonic() - self._since) / self._patience

    def _watch(self) -> None:
        self._watching = self.loop.call_later(WATCH_SECONDS, self._watch)
        if self._patience_used() < 1:
            return
        if self._body is not None or self._header_bytes or self._owes_an_answer():
            self._refuse(408, f"The request took over {BODY_SECONDS} seconds to arrive.")
        if self._was_overdue:  # Closing waits for the caller to read, which it may never do.
            self.transport.abort()
        self._was_overdue = True
        self.transport.close()

    def _make_room(self) -> None:
        """Cuts the callers nearest their deadline, so that probes and logs always find a file."""
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = MAX_CONNECTIONS if files < 0 else min(MAX_CONNECTIONS, files * 3 // 4)
        if len(self.connections) > most:
            others: set[Any] = self.connections - {self}
            for other in nlargest(1 + most // 16, others, key=Connection._patience_used):
                other.transport.abort()

    def _refuse(self, status: int, reason: str) -> None:
        """What more arrives is dropped unread: closing now could lose the answer to a reset."""
        if self._refused or self.transport.is_closing():
            return
        self._refused = True
        if self._owes_an_answer():
            if self.pipeline or self.cycle.response_started or not self.cycle.more_body:
                self.transport.abort()
                return
            self.cycle.disconnected = True
        else:
            request_metrics.count("other", status, monotonic() - self._since)
        self._write(*explained(Refusal(status, reason)), keep_alive=False)
        if self.transport.can_write_eof():
            self.transport.write_eof()

    def _write(self, status: int, content: bytes, keep_alive: bool) -> None:
        common = b"".join([b"%s: %s\r\n" % header for header in self.server_state.default_headers])
        ending = b"" if keep_alive else b"connection: close\r\n"
        self.transport.write(_ANSWER % (STATUS_LINE[status], common, len(content), ending, content))


class _PipelineFlow(FlowControl):
    """Reads no further while requests wait in line. uvicorn would read on after each answer."""

    def __init__(self, transport: asyncio.Transport, pipeline: Any) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()

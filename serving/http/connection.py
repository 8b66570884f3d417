"""One caller's connection, with the limits that uvicorn lacks.

It limits neither a request's headers, nor the time that it takes to arrive, nor the number of
connections.
"""

import asyncio
import resource
from heapq import nlargest
from time import monotonic
from typing import Any

from uvicorn.config import HTTP_PROTOCOLS
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from darwo.serving.http import request_metrics
from darwo.serving.http.answers import Refusal, explained
from darwo.serving.http.gateway import BODY_SECONDS
from darwo.serving.http.protocol import ShortcutProtocol

MAX_HEADER_BYTES = 2**16
MAX_HEADERS = 1000
MAX_PIPELINED = 256
MAX_CONNECTIONS = 4096
IDLE_SECONDS = 75  # Longer than a load balancer's usual 60.
WATCH_SECONDS = 1
# The limits are checked between pieces of this size.
_PIECE_BYTES = 2**14


def install() -> None:
    """For every uvicorn server in this process: BentoML's workers take no option for it."""
    HTTP_PROTOCOLS["auto"] = f"{__name__}:Connection"


class Connection(ShortcutProtocol):
    """What runs for every request names its base class, which is quicker than `super`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.ws_protocol_class = None  # A WebSocket would leave these limits behind.
        self._first_in_line: RequestResponseCycle | None = None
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
            ShortcutProtocol.data_received(self, piece)
            if self._header_bytes and (
                self._header_bytes >= MAX_HEADER_BYTES or len(self.headers or ()) > MAX_HEADERS
            ):
                limits = f"{MAX_HEADER_BYTES >> 10} KB, or {MAX_HEADERS:,} fields"
                self._refuse(431, f"The headers are over {limits}.")
            elif len(self.pipeline) > MAX_PIPELINED:
                self.transport.abort()

    def on_message_begin(self) -> None:
        self._since, self._patience = monotonic(), BODY_SECONDS
        ShortcutProtocol.on_message_begin(self)

    def on_headers_complete(self) -> None:
        self._since, self._header_bytes = monotonic(), 0
        ShortcutProtocol.on_headers_complete(self)
        if not self.pipeline:
            self._first_in_line = self.cycle

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        ShortcutProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        self._header_bytes, self._patience = 0, IDLE_SECONDS
        ShortcutProtocol.on_message_complete(self)

    def on_response_complete(self) -> None:
        if self._patience == IDLE_SECONDS:
            self._since = monotonic()
        self._first_in_line = self.pipeline[-1][0] if self.pipeline else None
        super().on_response_complete()

    def _patience_used(self) -> float:
        """The share of its time that the caller has used up. 0 while it waits for the service."""
        is_served = self.pipeline or (self.is_answering() and not self.cycle.more_body)
        if is_served and not self.flow.write_paused:
            self._since = monotonic()
        return (monotonic() - self._since) / self._patience

    def _watch(self) -> None:
        self._watching = self.loop.call_later(WATCH_SECONDS, self._watch)
        if self._patience_used() < 1:
            return
        if self._body is not None or self._header_bytes or self.is_answering():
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
        if self.is_answering():
            if self.pipeline or self.cycle.response_started or not self.cycle.more_body:
                self.transport.abort()
                return
            self.cycle.disconnected = True
        else:
            request_metrics.count("other", status, monotonic() - self._since)
        self.write_answer(*explained(Refusal(status, reason)), keep_alive=False)
        if self.transport.can_write_eof():
            self.transport.write_eof()


class _PipelineFlow(FlowControl):
    """Reads no further while requests wait in line. uvicorn would read on after each answer."""

    def __init__(self, transport: asyncio.Transport, pipeline: Any) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()

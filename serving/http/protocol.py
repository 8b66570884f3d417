"""uvicorn's HTTP protocol, with a shortcut past ASGI for plain requests to /rerank.

uvicorn's task, events and timer for a request cost as much as its decision does.
"""

from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from darwo.serving.http import shortcut
from darwo.serving.http.answers import EXTRA_HEADERS
from darwo.serving.http.gateway import Gateway

_URL = shortcut.PATH.encode()
_ANSWER = b"%s%scontent-type: application/json\r\ncontent-length: %d\r\n%s\r\n%s"


class ShortcutProtocol(HttpToolsProtocol):
    draining = False
    """Whether the next answer closes the connection. A worker that stops sets it for all."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # With tracing the gateway is wrapped, and every request must go through the wrapper.
        self._gateway = self.config.app if isinstance(self.config.app, Gateway) else None
        self._body: list[bytes] | None = None  # Of a request that takes the shortcut.
        self._awaits_reply = self._keep_alive = False

    def on_headers_complete(self) -> None:
        if self._gateway and self._awaits_reply:  # Pipelined answers must keep their order.
            self._gateway.shortcut.answer_all()
        elif (
            self._gateway
            and self.url == _URL
            and self.parser.get_method() == b"POST"
            and not (self.expect_100_continue or self.flow.write_paused or self.is_answering())
            and not self.parser.should_upgrade()
            and self._gateway.takes_shortcut(dict(self.headers))
        ):
            self._body = []
            return
        super().on_headers_complete()
        if self.draining:
            self.cycle.keep_alive = False

    def on_body(self, body: bytes) -> None:
        if self._body is None:
            super().on_body(body)
        else:
            self._body.append(body)

    def on_message_complete(self) -> None:
        if self._body is None or self._gateway is None:
            super().on_message_complete()
            return
        body, self._body, self._awaits_reply = b"".join(self._body), None, True
        parser = self.parser
        self._keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        self._gateway.answer_soon(body, self._reply, self.loop)

    def shutdown(self) -> None:
        if self._body is None and not self._awaits_reply:
            super().shutdown()
        else:
            self.draining = True

    def is_answering(self) -> bool:
        """Whether a request is with the ASGI application."""
        return self.cycle is not None and not self.cycle.response_complete

    def write_answer(self, status: int, content: bytes, keep_alive: bool) -> None:
        headers = (*self.server_state.default_headers, *EXTRA_HEADERS.get(status, ()))
        lines = b"".join([b"%s: %s\r\n" % header for header in headers])
        ending = b"" if keep_alive else b"connection: close\r\n"
        self.transport.write(_ANSWER % (STATUS_LINE[status], lines, len(content), ending, content))

    def _reply(self, status: int, content: bytes) -> None:
        self._awaits_reply = False
        if self.transport.is_closing():
            return
        keep_alive = self._keep_alive and not self.draining
        self.write_answer(status, content, keep_alive)
        if not keep_alive:
            self.transport.close()

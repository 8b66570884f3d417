"""One process of `darwo serve`: BentoML's application on the socket that all workers share."""

import asyncio
import os
import shutil
import socket
import sys
import threading
from contextlib import suppress

import bentoml
import uvicorn

from darwo.serving.deployment import FOLDER_VARIABLE
from darwo.serving.http.connection import IDLE_SECONDS, Connection
from darwo.serving.service import NAME, Darwo

# On the way out, busy connections are told to close rather than cut between two requests.
LAME_DUCK_SECONDS = 0.25
GRACE_SECONDS = 15


class Worker(uvicorn.Server):
    """Reports on the lifeline when it is warm, and drains when the other end closes or dies."""

    def __init__(self, lifeline: socket.socket) -> None:
        config = uvicorn.Config(
            Darwo.to_asgi(),  # type: ignore[attr-defined]
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._lifeline = lifeline

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            threading.Thread(target=self._hold_lifeline, daemon=True).start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        Connection.draining = True
        await asyncio.sleep(LAME_DUCK_SECONDS)
        await super().shutdown(sockets)

    def _hold_lifeline(self) -> None:
        with suppress(OSError):
            self._lifeline.sendall(b"!")
            self._lifeline.recv(1)
        self.should_exit = True


if __name__ == "__main__":
    listener, lifeline = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    supervisor = os.getppid()
    # As BentoML's own workers do, to say whose process this is.
    bentoml.server_context.service_name = NAME
    Worker(lifeline).run([listener])
    if os.getppid() != supervisor:  # It was killed, so it did not clean up.
        shutil.rmtree(os.environ[FOLDER_VARIABLE], ignore_errors=True)

"""Work on answered requests that is done later, in batches, off the request path."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

from darwo.serving import metrics
from darwo.serving.background import Trouble
from darwo.serving.sinks.served import Served

MAX_WAITING_BYTES = 256 << 20
MAX_BATCH_BYTES = 64 << 20
# Packing holds the GIL, so it goes in pieces that keep a request waiting for about a millisecond.
PIECE_BYTES = 1 << 19
TICK_SECONDS = 0.05
CLOSING_SECONDS = 10

Piece = TypeVar("Piece")


class Sink(Protocol[Piece]):
    name: str

    def pack(self, served: Sequence[Served]) -> Piece: ...

    def write(self, pieces: list[Piece]) -> None: ...


class Backlog(Generic[Piece]):
    """Feeds a sink from a thread. What the sink refuses or cannot keep up with is counted."""

    def __init__(self, sink: Sink[Piece], flush_seconds: float) -> None:
        self._sink = sink
        self._flush_seconds = flush_seconds
        self._written = metrics.WRITTEN.labels(sink.name)
        self._dropped = metrics.DROPPED.labels(sink.name)
        self._waiting: deque[tuple[Served, int]] = deque()
        # Each count has one writer, so none needs a lock.
        self._bytes_added = self._bytes_taken = self._rows_taken = 0
        self._trouble = Trouble(f"The {sink.name} is dropping rows")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=sink.name, daemon=True)
        self._thread.start()

    def add(self, served: Served) -> None:
        size = served.footprint()
        # Huge requests get only half the room, so that they cannot crowd out everyone else's.
        room = MAX_WAITING_BYTES // 2 if size > PIECE_BYTES else MAX_WAITING_BYTES
        if self._bytes_added - self._bytes_taken + size > room:
            self._dropped.inc(served.rows)
        elif served.rows:
            self._bytes_added += size
            self._waiting.append((served, size))

    def close(self) -> None:
        """Write what is left."""
        self._closing.set()
        self._thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        while self._waiting or not self._closing.is_set():
            before = self._rows_taken
            try:
                if pieces := self._gather():
                    self._sink.write(pieces)
                    self._written.inc(self._rows_taken - before)
                    self._trouble.clear()
            except Exception as error:
                self._dropped.inc(self._rows_taken - before)
                self._trouble.report(error)

    def _gather(self) -> list[Piece]:
        pieces = []
        due = time.monotonic() + self._flush_seconds
        full = self._bytes_taken + MAX_BATCH_BYTES
        is_last = False
        while not is_last and self._bytes_taken < full:
            is_last = self._closing.wait(TICK_SECONDS) or time.monotonic() >= due
            # A piece has a fixed cost, so a small one is packed only when the batch is due.
            end = min(full, self._bytes_added - (0 if is_last else PIECE_BYTES))
            while self._waiting and self._bytes_taken < end:
                pieces.append(self._sink.pack(self._take()))
        return pieces

    def _take(self) -> list[Served]:
        taken = []
        full = self._bytes_taken + PIECE_BYTES
        while self._waiting and self._bytes_taken < full:
            served, size = self._waiting.popleft()
            taken.append(served)
            self._bytes_taken += size
            self._rows_taken += served.rows
        return taken

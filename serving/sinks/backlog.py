"""Work on reranked impressions that is done later, in batches, off the request path."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

from darwo.serving import metrics
from darwo.serving.background import Trouble
from darwo.serving.sinks.served import Served

MAX_WAITING_ROWS = 1_000_000
MAX_BATCH_ROWS = 1_000_000
# Packing holds the GIL, so it goes in pieces that keep a request waiting for about a millisecond.
PIECE_ROWS = 5_000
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
        self._waiting: deque[Served] = deque()
        # Each count has one writer, so neither needs a lock.
        self._rows_added = self._rows_taken = 0
        self._trouble = Trouble(f"The {sink.name} is dropping rows")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=sink.name, daemon=True)
        self._thread.start()

    def add(self, served: Served) -> None:
        rows = len(served.candidates.price)
        if self._rows_added - self._rows_taken + rows > MAX_WAITING_ROWS:
            self._dropped.inc(rows)
        elif rows:
            self._rows_added += rows
            self._waiting.append(served)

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
        full = self._rows_taken + MAX_BATCH_ROWS
        closing = False
        while not closing and time.monotonic() < due and self._rows_taken < full:
            closing = self._closing.wait(TICK_SECONDS)
            while self._waiting and self._rows_taken < full:
                pieces.append(self._sink.pack(self._take()))
        return pieces

    def _take(self) -> list[Served]:
        taken = []
        full = self._rows_taken + PIECE_ROWS
        while self._waiting and self._rows_taken < full:
            taken.append(self._waiting.popleft())
            self._rows_taken += len(taken[-1].candidates.price)
        return taken

"""What the service's threads have in common: they outlive failures, and report each one once."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from darwo.frameworks import redacted

JOIN_SECONDS = 1

log = logging.getLogger(__name__)


def report_to_stderr() -> None:
    """Print the service's own messages, and no framework's."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("darwo.serving")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)


class Trouble:
    """Logs a failure when it starts, rather than each time that it is met."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence
        self._kind: type | None = None

    def report(self, error: Exception) -> None:
        if type(error) is not self._kind:
            log.warning("%s: %s", self._consequence, redacted(str(error) or repr(error)))
        self._kind = type(error)

    def clear(self) -> None:
        self._kind = None


@contextmanager
def repeating(job: Callable[[], None], seconds: float, consequence: str) -> Iterator[None]:
    """Run `job` in a thread, again and again, for as long as the block lasts."""
    stopped = threading.Event()
    trouble = Trouble(consequence)

    def repeat() -> None:
        while not stopped.wait(seconds):
            try:
                job()
                trouble.clear()
            except Exception as error:
                trouble.report(error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(JOIN_SECONDS)  # It may be waiting on a frozen server.

"""Where the partitions of a log are worked on: in threads here, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from darwo.errors import InputError, StoreError
from darwo.frameworks import cause_of
from darwo.tables.sources import shown

Result = TypeVar("Result")

_MOST_THREADS = 4  # Each holds a partition, so this bounds the memory on a machine of any size.
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Callable[[], Any]], Any]
    ahead: int
    """How many tasks may be under way, or done and waiting to be taken."""
    result: Callable[[Any], Any]

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """The tasks' results, in order."""
        pending: deque[Any] = deque()
        for task in tasks:
            pending.append(self.submit(task))
            if len(pending) >= self.ahead:
                yield self.result(pending.popleft())
        while pending:
            yield self.result(pending.popleft())


@contextmanager
def threads() -> Iterator[Workers]:
    count = min(pa.cpu_count(), _MOST_THREADS)
    pool = ThreadPoolExecutor(count, "darwo-log")

    def submit(task: Callable[[], Any]) -> Future[Any]:
        try:
            return pool.submit(task)
        except RuntimeError as error:  # There is no room for a thread's stack.
            raise MemoryError(str(error)) from None

    try:
        yield Workers(submit, 2 * count, Future.result)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install darwo[cluster].") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StoreError(
            f"Cannot reach a Dask scheduler at {shown(address)}: {error}. Check the address."
        ) from None

    def await_worker() -> None:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise StoreError(f"The Dask cluster at {shown(address)} has no workers.") from None

    def result(future: Any) -> Any:
        try:
            while not future.done():
                await_worker()
                with suppress(TimeoutError):
                    future.exception(timeout=5)
            return future.result()
        except (distributed.KilledWorker, CancelledError, OSError, ImportError) as error:
            raise StoreError(
                f"The Dask cluster failed: {cause_of(error)}. Check that it is up, and that each "
                "worker has this version of darwo and 1 GB of memory for each thread."
            ) from None

    with client:
        # An adaptive cluster may have no workers until it sees tasks.
        ahead = max(4 * sum(client.nthreads().values()), 32)
        yield Workers(partial(client.submit, pure=False), ahead, result)

"""Reads the online store for /weight without ever holding up the event loop."""

import asyncio
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from darwo.project import Project
from darwo.ranking.model import Floats
from darwo.serving.background import Trouble

if TYPE_CHECKING:
    from darwo.feature_repo.online import Online

MAX_CACHED = 50_000
MAX_BATCH = 64
REST_SECONDS = 0.5
"""How long a set that has failed is left alone."""


class Key(NamedTuple):
    history_set: str
    name: str | tuple[str, str]
    """A seed item, or a marketplace and a category."""


Found = dict[Key, Floats | None]
Pair = tuple[Floats | None, Floats | None]
"""The seed item's history, or else the category's."""


class Job(NamedTuple):
    key: Key
    abandoned: Callable[[], bool]
    deliver: Callable[[Found], object]


class HistoryCache:
    """A cache in front of one reading thread. While that is stuck or resting, nobody waits."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._cache_seconds = project.settings.serving.feature_cache_seconds
        self._timeout = project.settings.serving.feature_timeout_seconds
        self._cache: dict[Key, tuple[float, Floats | None]] = {}
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._stuck_from = math.inf
        self._resting_until: dict[str, float] = {}
        self._trouble = Trouble("/weight is degraded")
        threading.Thread(target=self._read_forever, name="online store", daemon=True).start()

    def warm_up(self, patience: float, history_set: str = "") -> None:
        """Open the store, so that no request has to."""
        done = threading.Event()
        self._jobs.put(Job(Key(history_set, ("", "")), done.is_set, lambda found: done.set()))
        done.wait(patience)

    async def get(self, seed: str, group: tuple[str, str], history_set: str = "") -> Pair | None:
        """None if the store was needed, and did not answer in time."""
        deadline = monotonic() + self._timeout
        try:
            if seed and (of_seed := await self._get(Key(history_set, seed), deadline)) is not None:
                return of_seed, None
            return None, await self._get(Key(history_set, group), deadline)
        except KeyError:
            return None

    async def _get(self, key: Key, deadline: float) -> Floats | None:
        """Raises KeyError if the store gives no answer for the key."""
        now = monotonic()
        if (cached := self._cache.get(key)) and now < cached[0]:
            return cached[1]
        answering = now <= self._stuck_from and not self._is_resting(key)
        history = (await self._ask(key, deadline - now) if answering else {})[key]
        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        self._cache[key] = (now + self._cache_seconds, history)
        return history

    async def _ask(self, key: Key, patience: float) -> Found:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Found] = loop.create_future()

        def settle(found: Found) -> None:
            if not answer.done():
                answer.set_result(found)

        # In two steps: when the worker was what stalled, the reader still gets its turn.
        last = self._timeout / 4
        timer = loop.call_later(patience - last, loop.call_later, last, settle, {})
        self._jobs.put(Job(key, answer.done, lambda got: loop.call_soon_threadsafe(settle, got)))
        try:
            return await answer
        finally:
            timer.cancel()

    def _read_forever(self) -> None:
        while True:
            jobs = [self._jobs.get()]
            while len(jobs) < MAX_BATCH and not self._jobs.empty():
                jobs.append(self._jobs.get())
            keys = {job.key for job in jobs if not (job.abandoned() or self._is_resting(job.key))}
            found = self._read(keys) if keys else {}
            for job in jobs:
                with suppress(RuntimeError):  # The loop has closed.
                    job.deliver(found)

    def _read(self, keys: set[Key]) -> Found:
        """Each set is read, and rests, by itself: one that is missing degrades no other."""
        found: Found = {}
        failure = None
        self._stuck_from = monotonic() + self._timeout
        for history_set in {key.history_set for key in keys}:
            names = [key.name for key in keys if key.history_set == history_set]
            seeds = [name for name in names if isinstance(name, str)]
            groups = [name for name in names if isinstance(name, tuple)]
            try:
                of_seeds, of_groups = self._online.read(seeds, groups, history_set)
            except Exception as error:
                failure = error
                self._resting_until[history_set] = monotonic() + REST_SECONDS
            else:
                names = [*seeds, *groups]
                for name, history in zip(names, of_seeds + of_groups, strict=True):
                    found[Key(history_set, name)] = history
        self._stuck_from = math.inf
        if failure:
            self._trouble.report(failure)
        else:
            self._trouble.clear()
        return found

    def _is_resting(self, key: Key) -> bool:
        return monotonic() < self._resting_until.get(key.history_set, 0.0)

    @cached_property
    def _online(self) -> "Online":
        from darwo.feature_repo.online import Online

        return Online(self._project)

"""Answers small /rerank requests together, with none of ASGI's tasks, events and messages."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from time import perf_counter
from typing import Any

from darwo.serving.http import request_metrics
from darwo.serving.http.answers import encode_json, explained

PATH = "/rerank"
MAX_BODY_BYTES = 2**16

Step = Callable[[Any], Coroutine[Any, Any, Any]]
Reply = Callable[[int, bytes], None]


class Shortcut:
    """`steps` lead from a body to its answer, and never wait."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self.waiting: list[tuple[bytes, Reply, float]] = []

    def add(self, body: bytes, reply: Reply, loop: asyncio.AbstractEventLoop) -> None:
        """It is answered on the loop's next turn, with all that arrive in this one."""
        if not self.waiting:
            loop.call_soon(self.answer_all)
        self.waiting.append((body, reply, perf_counter()))

    def answer_all(self) -> None:
        """Step by step, not request by request: a step's code then stays in the CPU's caches."""
        waiting, self.waiting = self.waiting, []
        results: list[Any] = [body for body, _, _ in waiting]
        for step in self._steps:
            results = [one if isinstance(one, Exception) else _run(step(one)) for one in results]
        answers = [
            explained(one) if isinstance(one, Exception) else (200, encode_json(one))
            for one in results
        ]
        for (_, reply, _), (status, content) in zip(waiting, answers, strict=True):
            reply(status, content)
        now = perf_counter()
        for (_, _, started), (status, _) in zip(waiting, answers, strict=True):
            request_metrics.count(PATH, status, now - started)


def _run(step: Coroutine[Any, Any, Any]) -> Any:
    """Its result, or its error."""
    try:
        step.send(None)
    except StopIteration as finished:
        return finished.value
    except Exception as error:
        return error
    return RuntimeError(f"A step of {PATH} waited for something.")

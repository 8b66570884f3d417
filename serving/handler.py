"""What each endpoint does, and the state of one worker."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from darwo.errors import InputError, TooLargeError
from darwo.project import Project
from darwo.ranking.decision import Decision
from darwo.serving import deployment, metrics
from darwo.serving.background import repeating
from darwo.serving.history_cache import HistoryCache
from darwo.serving.http import candidates
from darwo.serving.http.request import BatchAnswer, BatchRequest, RerankRequest, WeightRequest, text
from darwo.serving.routing.follower import following
from darwo.serving.routing.router import Router
from darwo.serving.routing.table import RoutingTable
from darwo.serving.sinks.backlog import Backlog, Sink
from darwo.serving.sinks.decision_log import DecisionLog
from darwo.serving.sinks.served import Served

MAX_IMPRESSIONS = 100_000
WATCH_SECONDS = 0.1
# How long a new model waits for the online store to open: at the start, and while serving.
FIRST_PATIENCE, LATER_PATIENCE = 60, 2.5
BATCH_TURN_SECONDS = 0.001


class Handler:
    def __init__(self, project: Project, routing: Path | None) -> None:
        """With no routing to watch, it follows MLflow itself."""
        self._resources = stack = ExitStack()
        if routing is None:
            routing = Path(stack.enter_context(TemporaryDirectory())) / deployment.ROUTING_FILE
            stack.enter_context(following(project, routing))
        self._routing = routing
        self._histories = HistoryCache(project)
        self._split = self._load(FIRST_PATIENCE)
        self._count_worker(1)
        stack.enter_context(repeating(self._reload, WATCH_SECONDS, "Keeping the loaded model"))
        self._backlogs = [
            Backlog(sink, project.settings.serving.flush_seconds) for sink in self._sinks(project)
        ]
        for backlog in self._backlogs:
            stack.callback(backlog.close)

    def close(self) -> None:
        self._resources.close()

    async def rerank(self, request: RerankRequest) -> Decision:
        served = decide(self._split, request)
        self._record("/rerank", served)
        return served.decision

    async def rerank_batch(self, request: BatchRequest) -> BatchAnswer:
        """One routing answers the whole batch, and a batch that is refused leaves no record."""
        if len(request.impressions) > MAX_IMPRESSIONS:
            raise TooLargeError(f"impressions has over {MAX_IMPRESSIONS:,}. Send them in parts.")
        split = self._split
        served = []
        turn_ends = time.monotonic() + BATCH_TURN_SECONDS
        for place, impression in enumerate(request.impressions):
            try:
                served.append(decide(split, impression))
            except InputError as error:
                raise type(error)(f"impressions[{place}]: {error}") from None
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + BATCH_TURN_SECONDS
        for one in served:
            self._record("/rerank_batch", one)
        return BatchAnswer([one.decision for one in served])

    async def weight(self, request: WeightRequest) -> Decision:
        arm = self._split.arm_of(text(request.unit_id))
        marketplace, category = text(request.marketplace), text(request.category)
        features = found = None
        degraded = False
        if request.features is not None:
            features = np.array(msgspec.structs.astuple(request.features))
        elif arm.weigher.needs_history:
            found = await self._histories.get(text(request.seed_item_id), (marketplace, category))
            degraded = found is None
        seed, group = found or (None, None)
        decision = arm.weigher.weigh(features, seed, group, marketplace)
        decision.arm, decision.degraded = arm.name, degraded
        metrics.count_decision("/weight", decision)
        return decision

    def _record(self, endpoint: str, served: Served) -> None:
        metrics.count_decision(endpoint, served.decision)
        for backlog in self._backlogs:
            backlog.add(served)

    def _sinks(self, project: Project) -> Iterator[Sink[Any]]:
        if folder := deployment.decision_log(project):
            yield DecisionLog(folder)
        if project.settings.serving.push_features:
            from darwo.serving.sinks.feature_push import FeaturePush

            yield FeaturePush(project, lambda: self._split.champion.model)

    def _stamp(self) -> tuple[int, int]:
        status = self._routing.stat()
        return status.st_ino, status.st_mtime_ns

    def _load(self, patience: float) -> Router:
        self._loaded = self._stamp()
        split = Router(RoutingTable.read(self._routing))
        if any(arm.weigher.needs_history for arm in split.arms):
            self._histories.warm_up(patience)
        return split

    def _reload(self) -> None:
        if self._stamp() != self._loaded:
            split = self._load(LATER_PATIENCE)
            self._count_worker(0)
            self._split = split
            self._count_worker(1)

    def _count_worker(self, serving: int) -> None:
        for arm in self._split.arms:
            metrics.SERVING.labels(arm.version, arm.name or "").set(serving)


def decide(split: Router, request: RerankRequest) -> Served:
    arm = split.arm_of(text(request.unit_id))
    columns = candidates.from_request(request.candidates)
    decision = arm.decider.decide(*columns, text(request.marketplace), text(request.category))
    decision.arm = arm.name
    request.candidates = []  # A backlog should not keep the parsed numbers alive.
    return Served(time.time_ns() // 1000, request, columns, arm, decision)

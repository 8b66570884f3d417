"""What each endpoint does, and the state of one worker."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec
import numpy as np

from darwo.errors import InputError
from darwo.project import Project
from darwo.ranking.decision import Decision
from darwo.serving import deployment, metrics
from darwo.serving.background import repeating
from darwo.serving.history_cache import HistoryCache
from darwo.serving.http import candidates
from darwo.serving.http.request import (
    BatchAnswer,
    BatchRequest,
    Context,
    RerankRequest,
    WeightRequest,
    text,
)
from darwo.serving.routing.follower import following
from darwo.serving.routing.router import HASHES, LiveArm, Router, unit_hash
from darwo.serving.routing.table import RoutingTable
from darwo.serving.sinks.backlog import Backlog, Sink
from darwo.serving.sinks.decision_log import DecisionLog, WeightLog
from darwo.serving.sinks.served import Answered, KeptCandidates, Served

WATCH_SECONDS = 0.1
TALLY_SECONDS = 0.25
# How long a new model waits for the online store to open: at the start, and while serving.
FIRST_PATIENCE, LATER_PATIENCE = 60, 2.5
BATCH_TURN_SECONDS = 0.001
_SPENT: Any = ()

T = TypeVar("T")


class Handler:
    def __init__(self, project: Project, routing: Path | None) -> None:
        """With no routing to watch, it follows MLflow itself."""
        self._resources = stack = ExitStack()
        if routing is None:
            routing = Path(stack.enter_context(TemporaryDirectory())) / deployment.ROUTING_FILE
            stack.enter_context(following(project, routing))
        self._routing = routing
        self._histories = HistoryCache(project)
        self._router = self._load(FIRST_PATIENCE)
        metrics.count_worker(self._router.arms, 1)
        stack.enter_context(repeating(self._reload, WATCH_SECONDS, "Keeping the loaded model"))
        self._tally = metrics.ExpectedTally()
        stack.enter_context(repeating(self.flush_metrics, TALLY_SECONDS, "Metrics are lost"))

        settings = project.settings.serving
        self._sample = settings.decision_log_sample
        self._decision_log = self._weight_log = self._feature_push = None
        if folder := deployment.decision_log(project):
            self._decision_log = self._backlog(DecisionLog(folder, 1 / self._sample), project)
            self._weight_log = self._backlog(WeightLog(folder, 1 / self._sample), project)
        if settings.push_features:
            from darwo.serving.sinks.feature_push import FeaturePush

            push = FeaturePush(project, lambda: self._router.arms)
            self._feature_push = self._backlog(push, project)

    def close(self) -> None:
        self._resources.close()

    def flush_metrics(self) -> None:
        self._tally.flush()

    async def rerank(self, request: RerankRequest) -> Decision:
        """Never waits: a small request is answered inside the socket's callback."""
        return self._record("/rerank", *self._rerank(self._router, request))

    async def rerank_batch(self, request: BatchRequest) -> BatchAnswer:
        """One routing answers the whole batch, and a batch that is refused leaves no record."""
        router = self._router
        reranked: list[tuple[Served, bool]] = []
        async for impression in _drained(request.impressions):
            try:
                reranked.append(self._rerank(router, impression))
            except InputError as error:
                refusal = type(error)(f"impressions[{len(reranked)}]: {error}")
                async for _ in _drained(reranked):
                    pass
                raise refusal from None
        return BatchAnswer(
            [self._record("/rerank_batch", *one) async for one in _drained(reranked)]
        )

    async def weight(self, request: WeightRequest) -> Decision:
        router = self._router
        answer = await self._weigh(router.arm_of(text(request.unit_id)), request)
        metrics.count_decision("/weight", answer.arm, answer.decision)
        if self._weight_log and self._is_sampled(request):
            shadow = await self._weigh(router.shadow, request) if router.shadow else None
            self._weight_log.add(Served(time.time_ns() // 1000, request, None, answer, shadow))
        return answer.decision

    async def _weigh(self, arm: LiveArm, request: WeightRequest) -> Answered:
        marketplace, category = text(request.marketplace), text(request.category)
        features = found = None
        degraded = False
        if request.features is not None:
            features = np.array(msgspec.structs.astuple(request.features))
        elif arm.weigher.needs_history:
            found = await self._histories.get(
                text(request.seed_item_id),
                (marketplace, category),
                arm.model.weight_only.history_set,
            )
            degraded = found is None
        seed, group = found or (None, None)
        decision = arm.weigher.weigh(features, seed, group, marketplace, text(request.placement))
        decision.arm, decision.degraded = arm.name, degraded
        return Answered(arm, decision)

    def _rerank(self, router: Router, request: RerankRequest) -> tuple[Served, bool]:
        """Also says whether it is to be logged."""
        is_logged = self._decision_log is not None and self._is_sampled(request)
        return decide(router, request, is_logged or self._feature_push is not None), is_logged

    def _record(self, endpoint: str, served: Served, is_logged: bool) -> Decision:
        answer, shadow = served.answer, served.shadow
        metrics.count_decision(endpoint, answer.arm, answer.decision)
        segment = text(served.context.placement), text(served.context.marketplace)
        self._tally.add(answer.arm, *segment, answer.expected)
        if shadow:
            self._tally.add(shadow.arm, *segment, shadow.expected)
        if self._decision_log and is_logged:
            self._decision_log.add(served)
        if self._feature_push:
            self._feature_push.add(served)
        return answer.decision

    def _is_sampled(self, context: Context) -> bool:
        """By unit, so that the log holds all of a unit's impressions or none."""
        if self._sample == 1:
            return True
        key = text(context.unit_id) or text(context.impression_id) or secrets.token_hex(8)
        return unit_hash("decision log", key) < self._sample * HASHES

    def _backlog(self, sink: Sink[Any], project: Project) -> Backlog[Any]:
        backlog = Backlog(sink, project.settings.serving.flush_seconds)
        self._resources.callback(backlog.close)
        return backlog

    def _stamp(self) -> tuple[int, int]:
        status = self._routing.stat()
        return status.st_ino, status.st_mtime_ns

    def _load(self, patience: float) -> Router:
        self._loaded = self._stamp()
        router = Router(RoutingTable.read(self._routing))
        readers = (arm.model for arm in router.arms if arm.weigher.needs_history)
        for history_set in {model.weight_only.history_set for model in readers}:
            self._histories.warm_up(patience, history_set)
        return router

    def _reload(self) -> None:
        if self._stamp() != self._loaded:
            router = self._load(LATER_PATIENCE)
            metrics.count_worker(self._router.arms, 0)
            self._router = router
            metrics.count_worker(router.arms, 1)


def decide(router: Router, request: RerankRequest, keep: bool = True) -> Served:
    """`keep` keeps the candidates, for a sink."""
    sent = candidates.from_request(request.candidates)
    answer = _appraise(router.arm_of(text(request.unit_id)), request, sent)
    shadow = _appraise(router.shadow, request, sent) if router.shadow else None
    request.candidates = _SPENT  # A backlog should not keep the parsed numbers alive.
    kept = KeptCandidates.of(sent) if keep else None
    return Served(time.time_ns() // 1000, request, kept, answer, shadow)


def _appraise(arm: LiveArm, request: Context, sent: candidates.Candidates) -> Answered:
    labels = text(request.marketplace), text(request.category), text(request.placement)
    decision, expected, shown = arm.decider.appraise(*sent, *labels, request.slots)
    decision.arm = arm.name
    return Answered(arm, decision, tuple(expected), tuple(shown))


async def _drained(items: list[T]) -> AsyncIterator[T]:
    """Empties the list in order, and lets other requests have their turn meanwhile.

    Each item is then freed in its turn: all at once would stall the worker too.
    """
    turn_ends = time.monotonic() + BATCH_TURN_SECONDS
    items.reverse()
    while items:
        yield items.pop()
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + BATCH_TURN_SECONDS

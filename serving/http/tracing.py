"""Spans, request ids and the in-progress metric for decisions, where BentoML's tracing is on."""

from collections.abc import Collection, Mapping
from typing import Any

from opentelemetry import trace
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from darwo.ranking.decision import Decision
from darwo.serving.http import request_metrics
from darwo.serving.http.gateway import Answer

_ATTRIBUTES = ("model_version", "arm", "source", "weight", "degraded")


def configured_middleware(pages: Starlette) -> Middleware | None:
    """BentoML's OpenTelemetry middleware, unless its sample rate is 0, as it is by default."""
    for middleware in pages.user_middleware:
        provider: Any = middleware.kwargs.get("tracer_provider")
        # A ratio sampler keeps the trace ids below a bound, so any rate above 0 keeps id 0.
        if provider and provider.sampler.should_sample(None, 0, "").decision.is_sampled():
            return middleware
    return None


def annotating(routes: Mapping[str, Answer]) -> dict[str, Answer]:
    """Routes that also put what was decided on the request's span."""
    return {path: _annotating(answer) for path, answer in routes.items()}


def _annotating(answer: Answer) -> Answer:
    async def annotated(body: bytes) -> object:
        decided = await answer(body)
        if isinstance(decided, Decision):
            for name in _ATTRIBUTES:
                if (value := getattr(decided, name)) is not None:
                    trace.get_current_span().set_attribute(f"darwo.{name}", value)
        return decided

    return annotated


class Traced:
    """Traces the requests for `paths`. BentoML traces its own pages, behind the gateway."""

    def __init__(self, gateway: ASGIApp, paths: Collection[str], middleware: Middleware) -> None:
        self._gateway = gateway
        self._paths = paths
        self._in_span = middleware.cls(self._identified, *middleware.args, **middleware.kwargs)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") not in self._paths:
            return await self._gateway(scope, receive, send)
        with request_metrics.in_progress(scope["path"]).track_inprogress():
            return await self._in_span(scope, receive, send)

    async def _identified(self, scope: Scope, receive: Receive, send: Send) -> None:
        span = trace.get_current_span().get_span_context()
        ids = [
            (b"x-bentoml-request-id", b"%016x" % span.span_id),
            (b"x-bentoml-trace-id", b"%032x" % span.trace_id),
        ]

        async def send_with_ids(message: Message) -> None:
            if message["type"] == "http.response.start" and span.is_valid:
                message["headers"] = [*message["headers"], *ids]
            await send(message)

        await self._gateway(scope, receive, send_with_ids)

"""What /metrics shows. Each worker counts into files of its own, and the page adds them up."""

import os
from functools import cache
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    Counter,
    Gauge,
    Histogram,
    Metric,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.requests import Request
from starlette.responses import Response

from darwo.ranking.decision import Decision

_FOLDER = os.environ.get("PROMETHEUS_MULTIPROC_DIR")

# Requests go by BentoML's names, so that its dashboards and autoscaling rules apply.
_BY_REQUEST = ("endpoint", "http_response_code", "service_name")
_REQUESTS = Counter("bentoml_service_request", "Requests answered.", _BY_REQUEST)
_LATENCY = Histogram(
    "bentoml_service_request_duration_seconds",
    "Time from a request's headers to its answer.",
    _BY_REQUEST,
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5),
)

_BY_MODEL = ("endpoint", "model_version", "arm")
_DECISIONS = Counter("darwo_decisions", "Decisions, by their source.", (*_BY_MODEL, "source"))
_BREACHES = Counter("darwo_budget_breaches", "Slates over the KL budget.", _BY_MODEL)
_DEGRADED = Counter("darwo_degraded", "Answers given without the online store.", _BY_MODEL)
_WEIGHTS = Histogram(
    "darwo_weight",
    "The weights decided.",
    _BY_MODEL,
    buckets=(0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 6, 7),
)

SERVING = Gauge(
    "darwo_model_workers",
    "Workers that serve a version, as the champion (no arm) or as an arm.",
    ("model_version", "arm"),
    multiprocess_mode="livesum",
)
WRITTEN = Counter("darwo_written_rows", "Candidates logged or pushed.", ("sink",))
DROPPED = Counter("darwo_dropped_rows", "Candidates that could not be logged or pushed.", ("sink",))


class _AllWorkers:
    def collect(self) -> list[Metric]:
        counted: Any = MultiProcessCollector(None, _FOLDER) if _FOLDER else REGISTRY  # type: ignore[no-untyped-call]
        # Importing Feast declares the metrics of its own server, which is not running.
        return [metric for metric in counted.collect() if not metric.name.startswith("feast_")]


def page(request: Request) -> Response:
    return Response(generate_latest(_AllWorkers()), media_type=CONTENT_TYPE_LATEST)


def count_request(endpoint: str, status: int, seconds: float) -> None:
    requests, latency = _request_series(endpoint, status)
    requests.inc()
    latency.observe(seconds)


def count_decision(endpoint: str, decision: Decision) -> None:
    decisions, weights, breaches, degraded = _decision_series(
        endpoint, decision.model_version, decision.arm or "", decision.source
    )
    decisions.inc()
    weights.observe(decision.weight)
    if decision.within_budget is False:
        breaches.inc()
    if decision.degraded:
        degraded.inc()


# Looking a series up by its labels costs more than counting.
@cache
def _request_series(endpoint: str, status: int) -> tuple[Counter, Histogram]:
    labels = (endpoint, status, "darwo")
    return _REQUESTS.labels(*labels), _LATENCY.labels(*labels)


@cache
def _decision_series(
    endpoint: str, version: str, arm: str, source: str
) -> tuple[Counter, Histogram, Counter, Counter]:
    labels = (endpoint, version, arm)
    return (
        _DECISIONS.labels(*labels, source),
        _WEIGHTS.labels(*labels),
        _BREACHES.labels(*labels),
        _DEGRADED.labels(*labels),
    )

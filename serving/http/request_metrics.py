"""The metrics of HTTP requests, and the /metrics page, which adds up all workers' metrics."""

import os
from functools import cache
from typing import Any

from bentoml import server_context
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
from starlette.responses import Response

_FOLDER = os.environ.get("PROMETHEUS_MULTIPROC_DIR")

# Requests go by BentoML's names, so that its dashboards and autoscaling rules apply. They stay out
# of the process's registry, where they would clash with those of a host service.
_BY_ENDPOINT = ("endpoint", "runner_name", "service_name", "service_version")
_BY_REQUEST = ("http_response_code", *_BY_ENDPOINT)
_REQUESTS = Counter("bentoml_service_request", "Requests answered.", _BY_REQUEST, registry=None)
_LATENCY = Histogram(
    "bentoml_service_request_duration_seconds",
    "Time from a request's headers to its answer.",
    _BY_REQUEST,
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5),
    registry=None,
)
_IN_PROGRESS = Gauge(
    "bentoml_service_request_in_progress",
    "Requests that are being answered.",
    _BY_ENDPOINT,
    multiprocess_mode="livesum",
    registry=None,
)


class _AllWorkers:
    def collect(self) -> list[Metric]:
        sources: list[Any] = [REGISTRY, _REQUESTS, _LATENCY, _IN_PROGRESS]
        if _FOLDER:
            sources = [MultiProcessCollector(None, _FOLDER)]  # type: ignore[no-untyped-call]
        counted = (metric for source in sources for metric in source.collect())
        # Importing Feast declares the metrics of its own server, which is not running.
        return [metric for metric in counted if not metric.name.startswith("feast_")]


def page() -> Response:
    return Response(generate_latest(_AllWorkers()), media_type=CONTENT_TYPE_LATEST)


def count(endpoint: str, status: int, seconds: float) -> None:
    requests, latency = _series(endpoint, status)
    requests.inc()
    latency.observe(seconds)


@cache
def in_progress(endpoint: str) -> Gauge:
    return _IN_PROGRESS.labels(*_labels(endpoint))


# Looking a series up by its labels costs more than counting.
@cache
def _series(endpoint: str, status: int) -> tuple[Counter, Histogram]:
    labels = (status, *_labels(endpoint))
    return _REQUESTS.labels(*labels), _LATENCY.labels(*labels)


def _labels(endpoint: str) -> tuple[str, ...]:
    """As in BentoML, the `service_name` is the bento's, which may be a host's."""
    return endpoint, "darwo", server_context.bento_name or "darwo", server_context.bento_version

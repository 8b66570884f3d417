"""The metrics of HTTP requests, and the /metrics page, which adds up all workers' metrics."""

import os
from functools import cache
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    Counter,
    Histogram,
    Metric,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.requests import Request
from starlette.responses import Response

_FOLDER = os.environ.get("PROMETHEUS_MULTIPROC_DIR")

# Requests go by BentoML's names, so that its dashboards and autoscaling rules apply. They stay out
# of the process's registry, where they would clash with those of a host service.
_BY_REQUEST = ("endpoint", "http_response_code", "service_name")
_REQUESTS = Counter("bentoml_service_request", "Requests answered.", _BY_REQUEST, registry=None)
_LATENCY = Histogram(
    "bentoml_service_request_duration_seconds",
    "Time from a request's headers to its answer.",
    _BY_REQUEST,
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5),
    registry=None,
)


class _AllWorkers:
    def collect(self) -> list[Metric]:
        counted: Any = MultiProcessCollector(None, _FOLDER) if _FOLDER else REGISTRY  # type: ignore[no-untyped-call]
        # Importing Feast declares the metrics of its own server, which is not running.
        return [metric for metric in counted.collect() if not metric.name.startswith("feast_")]


def page(request: Request) -> Response:
    return Response(generate_latest(_AllWorkers()), media_type=CONTENT_TYPE_LATEST)


def count(endpoint: str, status: int, seconds: float) -> None:
    requests, latency = _series(endpoint, status)
    requests.inc()
    latency.observe(seconds)


# Looking a series up by its labels costs more than counting.
@cache
def _series(endpoint: str, status: int) -> tuple[Counter, Histogram]:
    labels = (endpoint, status, "darwo")
    return _REQUESTS.labels(*labels), _LATENCY.labels(*labels)

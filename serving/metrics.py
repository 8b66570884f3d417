"""The metrics of decisions. Each worker counts into files of its own, and /metrics adds them up.

A steering step counts under its trained version, since a series lasts as long as the service.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from darwo.ranking.decision import Decision
from darwo.ranking.measures import MEASURES
from darwo.serving.routing.router import LiveArm

TODAY = "today"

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

_BY_SEGMENT = ("model_version", "arm", "placement", "marketplace")
_IMPRESSIONS = Counter("darwo_impressions", "Impressions reranked.", _BY_SEGMENT)
_EXPECTED = [
    Counter(
        f"darwo_expected_{measure.name}",
        f"{measure.label}, expected of the slates served and of today's ranking.",
        (*_BY_SEGMENT, "ranking"),
    )
    for measure in MEASURES
]

_SERVING = Gauge(
    "darwo_model_workers",
    "Workers that serve a version, as the champion (no arm) or as an arm.",
    ("model_version", "arm"),
    multiprocess_mode="livesum",
)
WRITTEN = Counter("darwo_written_rows", "Rows logged or pushed.", ("sink",))
DROPPED = Counter("darwo_dropped_rows", "Rows that could not be logged or pushed.", ("sink",))


class ExpectedTally:
    """Requests append to plain lists, and `flush` moves their sums into the counters."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, ...], list[float]] = {}
        self._flushing = threading.Lock()

    def add(
        self, arm: LiveArm, placement: str, marketplace: str, expected: Sequence[float]
    ) -> None:
        self._waiting.setdefault(arm.labels(placement, marketplace), []).extend(expected)

    def flush(self) -> None:
        with self._flushing:
            for (version, *labels), waiting in self._waiting.copy().items():
                if taken := waiting[:]:
                    del waiting[: len(taken)]  # A request may have added more meanwhile.
                    rows = np.array(taken).reshape(-1, 2 * len(MEASURES))
                    amounts = (len(rows), *rows.sum(axis=0).tolist())
                    series = _segment_series(version or TODAY, *labels)
                    for counter, amount in zip(series, amounts, strict=True):
                        counter.inc(amount)


def count_worker(arms: Iterable[LiveArm], serving: int) -> None:
    for arm in arms:
        _SERVING.labels(arm.version or TODAY, arm.name or "").set(serving)


def count_decision(endpoint: str, arm: LiveArm, decision: Decision) -> None:
    decisions, weights, breaches, degraded = _decision_series(
        endpoint, arm.trained or TODAY, arm.name or "", decision.source
    )
    decisions.inc()
    weights.observe(decision.weight)
    if decision.within_budget is False:
        breaches.inc()
    if decision.degraded:
        degraded.inc()


# Looking a series up by its labels costs more than counting.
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


@cache
def _segment_series(*labels: str) -> list[Counter]:
    expected = (one.labels(*labels, ranking) for ranking in ("served", TODAY) for one in _EXPECTED)
    return [_IMPRESSIONS.labels(*labels), *expected]

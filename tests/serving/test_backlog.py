"""The decision log, and what happens to rows that cannot be written."""

import asyncio
import threading

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from darwo.project import Project
from darwo.ranking.model import Rule
from darwo.serving import metrics
from darwo.serving.handler import Handler, decide
from darwo.serving.http.parsing import Parser
from darwo.serving.http.request import BatchRequest, RerankRequest
from darwo.serving.routing.router import Router
from darwo.serving.routing.table import Route, RoutingTable
from darwo.serving.sinks import backlog
from darwo.serving.sinks.backlog import Backlog
from darwo.serving.sinks.decision_log import DecisionLog
from darwo.settings.schema import Settings
from tests.projects import plain_model
from tests.serving.harness import PATIENCE, changed, eventually, impression
from tests.tables.logs import read_log


@pytest.fixture(scope="module")
def serve():
    model = plain_model(Rule(0.1), quality_thresholds={"quality": 0.5})
    split = Router(RoutingTable(Route("1", model), "test", (Route("2", model, "new", 1.0),)))
    return lambda body: decide(split, Parser(RerankRequest).from_fields(body))


def test_the_log_holds_every_candidate_and_reads_as_an_impression_log(serve, tmp_path):
    filtered = changed(impression(1, 3, unit_id=7, impression_id="x"), quality=[0.1, None, 0.9])
    numbered = changed(impression(2, 10), item_id=list(range(10)))
    served = [serve(body) for body in (filtered, numbered, impression(3, 0))]
    log = Backlog(DecisionLog(tmp_path), PATIENCE)
    for one in served:
        log.add(one)
    log.close()

    rows = ds.dataset(tmp_path).to_table().to_pylist()
    for one, logged in ((served[0], rows[:3]), (served[1], rows[3:])):
        shown = sorted((row["position"], row["item_id"]) for row in logged if row["position"])
        assert shown == list(enumerate(one.answer.decision.slate, 1))
        assert [row["price"] for row in logged] == one.candidates.numbers[0].tolist()
    assert [row["quality"] for row in rows[:4]] == [0.1, None, 0.9, None]
    labels = ("unit_id", "experiment", "arm", "model_version", "category")
    assert [rows[0][name] for name in labels] == ["7", "test", "new", "2", None]
    assert [rows[3][name] for name in labels] == [None, None, None, "1", None]
    assert rows[0]["impression_id"] == "x"
    assert sorted(read_log(str(tmp_path), Settings()).sizes) == [3, 10]


class Stuck:
    name = "stuck"

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def pack(self, served):
        return served

    def write(self, pieces):
        self.reached.set()
        self.released.wait(PATIENCE)


def test_a_stuck_sink_costs_bounded_memory_and_every_row_is_accounted_for(serve, monkeypatch):
    sink, one = Stuck(), serve(impression(size=10))
    monkeypatch.setattr(backlog, "MAX_WAITING_BYTES", 10 * one.footprint())
    waiting = Backlog(sink, 0.01)
    waiting.add(one)
    sink.reached.wait(PATIENCE)
    for _ in range(25):
        waiting.add(one)
    sink.released.set()
    waiting.close()
    assert metrics.DROPPED.labels("stuck")._value.get() == 150
    eventually(lambda: metrics.WRITTEN.labels("stuck")._value.get() == 110)


def test_a_retried_request_leaves_the_log_readable(serve, tmp_path):
    log = DecisionLog(tmp_path)
    for _ in range(2):
        log.write([log.pack([serve(impression(size=5, impression_id="retried"))])])
    assert read_log(str(tmp_path), Settings()).sizes.tolist() == [5]


def test_any_item_id_is_logged_as_it_was_sent(serve, tmp_path):
    sent = [["a", "b,c"], ["\x1f", "d\x1fe", "\0"], [7, -(10**30)], ["é", 8], ["\x1f"], ["z"]]
    log = DecisionLog(tmp_path)
    log.write([log.pack([serve(changed(impression(size=len(ids)), item_id=ids)) for ids in sent])])
    assert list(pd.read_parquet(tmp_path)["item_id"]) == [str(one) for ids in sent for one in ids]


def test_huge_requests_leave_room_for_other_callers(serve, monkeypatch):
    sink, small, huge = Stuck(), serve(impression(size=10)), serve(impression(size=20_000))
    sink.name = "crowded"
    monkeypatch.setattr(backlog, "MAX_WAITING_BYTES", 4 * huge.footprint())
    waiting = Backlog(sink, 0.01)
    waiting.add(small)
    sink.reached.wait(PATIENCE)
    for one in [huge] * 5 + [small] * 100:
        waiting.add(one)
    sink.released.set()
    waiting.close()
    assert metrics.DROPPED.labels("crowded")._value.get() == 3 * 20_000


def test_long_labels_are_not_copied_for_each_candidate(serve, tmp_path):
    log, system = DecisionLog(tmp_path), pa.default_memory_pool()
    bodies = (impression(size=20_000, category=str(n) * 1000) for n in range(5))
    pieces = [log.pack([serve(body)]) for body in bodies]
    before = system.total_bytes_allocated()
    log.write(pieces)
    assert system.total_bytes_allocated() - before < 100_000 * 1000 / 2
    assert ds.dataset(tmp_path).count_rows() == 100_000


def test_a_sample_holds_whole_units_and_stands_for_all_traffic(tmp_path):
    RoutingTable(Route("1", plain_model())).write(tmp_path / "routing.json")
    settings = Settings(serving={"decision_log": "log", "decision_log_sample": 0.25})
    handler = Handler(Project(tmp_path, settings), tmp_path / "routing.json")
    bodies = [impression(size=1, unit_id=n // 3) for n in range(3000)] + [impression(size=1)] * 1000
    asyncio.run(handler.rerank_batch(Parser(BatchRequest).from_fields({"impressions": bodies})))
    handler.close()
    rows = pd.read_parquet(tmp_path / "log")
    assert set(rows["unit_id"].value_counts()) == {3}
    stands_for = rows.groupby(rows["unit_id"].isna())["sample_weight"].sum()
    assert list(stands_for) == pytest.approx([3000, 1000], rel=0.3)

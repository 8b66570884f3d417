"""Inside a team's BentoML: as a dependency of their service, and under their tracing."""

import asyncio
import json
import os
import pickle
import subprocess
import sys

import httpx
import pytest

from darwo.serving.http import pickled
from darwo.serving.http.gateway import Gateway
from tests.serving.harness import bentoml_serve, changed, copy_of, impression

HOST = """
import gc, os

import bentoml, pandas

before = dict(os.environ)
from darwo.serving.service import Darwo


@bentoml.service
class Shop:
    darwo = bentoml.depends(Darwo)

    @bentoml.api
    async def ads(self, page: dict) -> dict:
        frame = pandas.DataFrame(page["candidates"])
        decision = await self.darwo.rerank(marketplace="US", candidates=frame)
        batch = await self.darwo.rerank_batch(impressions=[page])
        weight = await self.darwo.weight(category="mugs")
        return {
            "decisions": [decision.model_dump(), batch.decisions[0].model_dump()],
            "weight": weight.weight,
            "changed": [gc.get_freeze_count(), sorted(os.environ.keys() - before.keys())],
        }
"""

# BentoML's own tracer, with the spans kept for the test to read.
TRACED = """
import gc, json, sys

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from starlette.testclient import TestClient

from darwo.serving.service import Darwo

app, spans = Darwo.to_asgi(), InMemorySpanExporter()
for provider in [one for one in gc.get_objects() if type(one) is TracerProvider]:
    provider.add_span_processor(SimpleSpanProcessor(spans))
with TestClient(app) as client:
    parent = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    answer = client.post("/rerank", content=sys.argv[1], headers=parent)
    served = [span for span in spans.get_finished_spans() if span.kind.name == "SERVER"]
    seen = [json.loads(span.to_json()) for span in served]
    print(json.dumps([dict(answer.headers), answer.json(), seen, client.get("/metrics").text]))
"""


@pytest.mark.parametrize("options", [(), ("--development",)], ids=["workers", "one process"])
def test_a_host_service_depends_on_darwo(trained, service, tmp_path, options):
    project = copy_of(trained, tmp_path, "[serving]\nfeature_timeout_seconds = 30")
    (project.root / "shop.py").write_text(HOST)
    page = impression()
    with bentoml_serve(
        project.root, "shop:Shop", "--host", "127.0.0.1", *options, DARWO_TOKEN="for the public"
    ) as shop:
        answer = shop.ask("/ads", {"page": page})
        assert answer["decisions"] == [service.ask("/rerank", page)] * 2
        assert answer["weight"] == service.ask("/weight", {"category": "mugs"})["weight"]
        assert answer["changed"][0] == 0
        assert not any(name.startswith(("MLFLOW_HTTP", "BENTOML")) for name in answer["changed"][1])
        bad = shop.post("/ads", json={"page": changed(page, ptr=[2] * 40)})
        assert (bad.status_code, "ptr[0]" in bad.text) == (400, True)
        assert shop.metric("darwo_decisions_total") == 3
        assert shop.metric("bentoml_service_request_total", endpoint="/ads") == 2


def test_even_an_internal_pickle_runs_no_code(tmp_path):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    async def echo(body):
        return pickled.loads(body)

    async def post(content):
        app = Gateway(None, {}, "", 1, internal_routes={"/rerank": echo})
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            headers = {"content-type": pickled.MEDIA_TYPE}
            return await client.post("http://test/rerank", content=content, headers=headers)

    assert pickle.loads(asyncio.run(post(pickle.dumps({"slots": 3}))).content) == {"slots": 3}
    assert asyncio.run(post(pickle.dumps(Marks()))).status_code == 400
    assert not (tmp_path / "unpickled").exists()


def test_with_tracing_a_decision_has_a_span_a_request_id_and_is_counted_in_progress(trained):
    done = subprocess.run(
        [sys.executable, "-c", TRACED, json.dumps(impression())],
        env=os.environ | {"BENTOML_CONFIG_OPTIONS": "services.darwo.tracing.sample_rate=0.5"},
        cwd=trained.root,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    headers, decision, [span], metrics = json.loads(done.stdout.splitlines()[-1])
    assert (span["name"], span["parent_id"]) == ("POST /rerank", "0x" + "cd" * 8)
    assert span["context"]["span_id"] == "0x" + headers["x-bentoml-request-id"]
    assert span["attributes"]["darwo.weight"] == decision["weight"]
    assert 'bentoml_service_request_in_progress{endpoint="/rerank"' in metrics


def test_without_tracing_a_decision_does_none_of_that(service):
    assert "x-bentoml-request-id" not in service.post("/weight", json={}).headers
    assert 'in_progress{endpoint="/weight"' not in service.get("/metrics").text

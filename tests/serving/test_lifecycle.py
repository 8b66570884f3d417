"""`darwo serve` with two workers and a token, under load, from promotion to SIGTERM."""

import json
import socket
import time
from http.client import HTTPResponse

import psutil
import pytest

from darwo.ranking.model import Rule
from darwo.registry.models import Registry
from tests.projects import plain_model, register
from tests.serving.harness import (
    PATIENCE,
    Client,
    copy_of,
    darwo_serve,
    eventually,
    impression,
    next_outcomes,
    statuses,
    traffic,
)

TOKEN = {"authorization": "Bearer s3cret"}
BODIES = [impression(seed) for seed in range(20)]


@pytest.fixture(scope="module")
def project(trained, tmp_path_factory):
    return copy_of(trained, tmp_path_factory.mktemp("lifecycle"))


@pytest.fixture(scope="module")
def errors(project):
    return project.root / "errors.txt"


@pytest.fixture(scope="module")
def served(project, errors):
    with darwo_serve(project, "--workers", "2", errors=errors, DARWO_TOKEN="s3cret") as served:
        yield served


def load(served):
    return traffic(served.client.url, "/rerank", BODIES, threads=4, headers=TOKEN)


def versions(outcomes):
    return {one.answer["model_version"] for one in outcomes}


def workers_on(served, version):
    return served.client.metric("darwo_model_workers", model_version=version)


def test_it_starts_quietly_on_loopback(served, errors):
    assert served.client.url.startswith("http://127.0.0.1:")
    assert [line[20:] for line in errors.read_text().splitlines()] == ["Serving version 1."]
    assert len(served.workers) == workers_on(served, "1") == 2


def test_the_token_guards_decisions_and_not_probes(served):
    for path in ("/rerank", "/weight", "/rerank_batch"):
        for sent in ("", "Bearer", "Bearer s3cre", "Basic s3cret", "s3cret"):
            answer = served.client.post(path, json={}, headers={"authorization": sent})
            assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert served.client.post("/weight", json={}, headers=TOKEN).status_code == 200
    assert all(served.client.get(path).is_success for path in ("/livez", "/readyz", "/metrics"))


def test_metrics_add_up_over_the_workers(served):
    before = served.client.metric("darwo_decisions_total")
    for worker in served.workers:
        worker.suspend()  # So that the other one answers.
        try:
            with Client(served.client.url, headers=TOKEN) as client:
                client.ask("/rerank_batch", {"impressions": BODIES})
        finally:
            worker.resume()
    assert served.client.metric("darwo_decisions_total") == before + 2 * len(BODIES)


def test_promote_and_rollback_reach_all_workers_and_lose_no_request(served, project, cli):
    new = register(project, plain_model(Rule(0.1, fixed_weight=0.5)))
    with load(served) as outcomes:
        for command, version in ((("promote", "--force"), new), (("rollback",), "1")):
            assert cli(*command, "--project", project.root).returncode == 0
            eventually(lambda version=version: workers_on(served, version) == 2)
            assert versions(next_outcomes(outcomes)) == {version}
    assert statuses(outcomes) == {200}
    assert {o.answer["weight"] for o in outcomes if o.answer["model_version"] == new} == {0.5}


def test_a_broken_version_never_serves(served, project, errors, tmp_path):
    registry = Registry(project)
    client = registry.tracking.client
    empty = client.create_model_version(registry.name, tmp_path.as_uri()).version
    with load(served) as outcomes:
        client.set_registered_model_alias(registry.name, "champion", empty)
        eventually(lambda: f"Version {empty} does not load" in errors.read_text())
        next_outcomes(outcomes)
        client.set_registered_model_alias(registry.name, "champion", "1")
    assert (statuses(outcomes), versions(outcomes)) == ({200}, {"1"})


def test_a_killed_worker_costs_only_its_own_requests_and_is_replaced(served):
    with load(served) as outcomes:
        victim = served.workers[0]
        victim.kill()
        eventually(lambda: not victim.is_running())
        assert statuses(next_outcomes(outcomes)) == {200}
        with Client(served.client.url) as served.client:
            eventually(lambda: victim not in served.workers and len(served.workers) == 2)
            eventually(lambda: workers_on(served, "1") == 2)
    assert sum(one.status != 200 for one in outcomes) <= 4  # One for each connection.


def test_sigterm_lets_requests_finish_and_ends_every_process(served, errors):
    body = json.dumps(BODIES[0]).encode()
    head = "POST /rerank HTTP/1.1\r\nAuthorization: Bearer s3cret\r\nExpect: 100-continue\r\n"
    workers = served.workers
    address = ("127.0.0.1", served.client.base_url.port)
    with load(served) as outcomes, socket.create_connection(address, PATIENCE) as slow:
        slow.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert b"100 Continue" in slow.recv(100)
        signalled = time.monotonic()
        served.process.terminate()
        eventually(lambda: outcomes[-1].answer == {"error": "ConnectError"})
        slow.sendall(body)
        answer = HTTPResponse(slow)
        answer.begin()
        assert (answer.status, len(json.loads(answer.read())["slate"])) == (200, 6)
    assert statuses(one for one in outcomes if one.started < signalled) == {200}
    assert served.process.wait(PATIENCE) == 0
    assert not any(map(psutil.Process.is_running, workers))
    assert "Traceback" not in errors.read_text()

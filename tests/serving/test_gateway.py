"""The guards in front of every route."""

import asyncio
import json
import pickle
from contextlib import ExitStack

import httpx
import pytest

from darwo.serving.http import gateway
from tests.serving.harness import (
    PATIENCE,
    answer_on,
    connect,
    head,
    impression,
    next_outcomes,
    statuses,
    traffic,
)

ROUTES = [
    *[("POST", path) for path in ("/rerank", "/weight", "/rerank_batch", "/nowhere")],
    *[("GET", path) for path in ("/", "/livez", "/readyz", "/metrics", "/docs.json")],
]
LIMIT = 8 * 2**20


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_a_large_body_is_refused_before_it_has_all_been_sent(service, method, path):
    with connect(service) as declared:
        declared.sendall(head(method, path, f"Content-Length: {LIMIT + 1}"))
        assert answer_on(declared)[0] == 413
    with connect(service) as chunked:
        chunked.sendall(head(method, path, "Transfer-Encoding: chunked"))
        chunked.sendall(b"%x\r\n%s\r\n" % (LIMIT + 1, b" " * (LIMIT + 1)))
        status, _, answer = answer_on(chunked)
        assert (status, "8 MB" in answer["error"]) == (413, True)


def test_a_body_at_the_limit_is_answered_even_in_chunks(service):
    body = json.dumps(impression()).encode().ljust(LIMIT)
    chunks = (body[start : start + 2**16] for start in range(0, LIMIT, 2**16))
    assert service.post("/rerank", content=chunks).json() == service.ask("/rerank", impression())


@pytest.mark.parametrize(
    ("path", "fields"),
    [("/rerank_batch", {"impressions": [impression()] * 100}), ("/rerank", impression(size=1500))],
    ids=["batch", "shortcut"],
)
def test_overload_gets_429_and_passes(service, path, fields):
    body = json.dumps(fields).encode()
    request = head("POST", path, f"Content-Length: {len(body)}") + body
    with ExitStack() as stack:
        probes = stack.enter_context(traffic(service.url, "/rerank", [impression()]))
        connections = [stack.enter_context(connect(service)) for _ in range(64)]
        for connection in connections:
            connection.sendall(request[:-1])
        for connection in connections:
            connection.sendall(request[-1:])
        assert service.get("/livez").status_code == 200
        answers = [answer_on(connection) for connection in connections]
        assert statuses(next_outcomes(probes)) == {200}
    assert {status for status, _, _ in answers} == {200, 429}
    assert {headers["retry-after"] for status, headers, _ in answers if status == 429} == {"1"}


def test_no_route_unpickles(service, tmp_path):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    kinds = ("application/vnd.bentoml+pickle", "multipart/form-data; boundary=x")
    for method, path in [*ROUTES, ("POST", "/rerank/"), ("POST", "/rerank%0A")]:
        for kind in kinds:
            answer = service.request(
                method, path, content=pickle.dumps(Marks()), headers={"content-type": kind}
            )
            assert answer.status_code in ((400, 404) if method == "POST" else (200,))
    assert not (tmp_path / "unpickled").exists()


def test_a_wrong_method_or_path_says_what_is_right(service):
    assert (service.get("/rerank").status_code, service.get("/rerank").headers["allow"]) == (
        405,
        "POST",
    )
    assert "/rerank_batch" in service.post("/rank").json()["error"]


def post(answer, content):
    async def run():
        app = gateway.Gateway(None, {"/rerank": answer}, "", max_in_flight=1)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return [await client.post("http://test/rerank", content=content()) for _ in range(2)]

    return asyncio.run(run())


def test_a_handler_that_raises_gives_500_at_once_and_frees_its_place():
    async def broken(body):
        raise RuntimeError("internal detail")

    answers = post(broken, lambda: b"{}")
    assert [answer.status_code for answer in answers] == [500, 500]
    assert "internal detail" not in answers[0].text


def test_a_body_that_stalls_is_given_up(monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.sleep(PATIENCE)

    monkeypatch.setattr(gateway, "BODY_SECONDS", 0.01)
    assert [answer.status_code for answer in post(None, stalling)] == [408, 408]

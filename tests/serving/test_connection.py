"""Callers that send too much, too slowly or too often, on a worker that is short of files."""

import json
import math
import resource
import select
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.serving.harness import (
    answer_on,
    changed,
    connect,
    copy_of,
    darwo_serve,
    eventually,
    head,
    impression,
    next_outcomes,
    statuses,
    traffic,
)

FILES = 256
BODY = json.dumps(impression()).encode()
REQUEST = head("POST", "/rerank", f"Content-Length: {len(BODY)}") + BODY
CHUNKED = head("POST", "/rerank", "Transfer-Encoding: chunked")


@pytest.fixture(scope="module")
def served(trained, tmp_path_factory):
    settings = "[serving]\ndecision_log = 'decisions'\nflush_seconds = 0.1"
    project = copy_of(trained, tmp_path_factory.mktemp("connections"), settings)
    errors = project.root / "errors.txt"
    with darwo_serve(project, errors=errors) as served:
        yield served
    assert "Traceback" not in errors.read_text()


def memory(served):
    return served.workers[0].memory_info().rss / 2**20


def read_to_the_end(connection):
    received = b""
    with suppress(ConnectionError):
        while part := connection.recv(2**16):
            received += part
    return received


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /livez HTTP/1.1\r\n", b"a:b\r\n"),
        (b"POST /rerank HTTP/1.1\r\nCookie: ", b"x"),
        (b"GET /", b"x"),
        (b"", b"\r\n"),
        (CHUNKED + b"2\r\n{}\r\n0\r\n", b"trailer:b\r\n"),
    ],
    ids=["fields", "value", "url", "blank lines", "trailers"],
)
def test_endless_headers_get_431_and_take_no_memory(served, start, filler):
    before = memory(served)
    with connect(served.client) as connection:
        connection.sendall(start + filler * (2**25 // len(filler)))
        status, headers, answer = answer_on(connection)
        assert (status, headers["connection"]) == (431, "close")
        assert "64 KB" in answer["error"]
        assert memory(served) < before + 16


def test_headers_within_the_limit_are_answered_again_and_again(served):
    request = head("POST", "/rerank", f"Cookie: {'x' * 65_000}\r\nContent-Length: {len(BODY)}")
    with connect(served.client) as connection:
        for _ in range(3):
            connection.sendall(request + BODY)
            assert answer_on(connection)[0] == 200


def test_silent_and_half_sent_connections_are_cut_and_an_idle_one_is_kept(served):
    unfinished = [
        REQUEST[:20],
        REQUEST[: -len(BODY)],
        REQUEST[:-1],
        head("POST", "/weight", "Content-Length: 2"),
        head("GET", "/livez", "Content-Length: 2"),
        CHUNKED + b"1\r\n{\r\n",
    ]
    with ExitStack() as stack:
        idle, silent, dripping, *halves = (
            stack.enter_context(connect(served.client)) for _ in range(3 + len(unfinished))
        )
        idle.sendall(REQUEST)
        assert answer_on(idle)[0] == 200
        for connection, start in zip(halves, unfinished, strict=True):
            connection.sendall(start)
        dripping.sendall(b"GET /livez HTTP/1.1\r\nCookie: ")
        eventually(lambda: select.select([dripping], [], [], 0.5)[0] or not dripping.send(b"x"))
        assert read_to_the_end(silent) == b""
        for connection in (dripping, *halves):
            assert read_to_the_end(connection).startswith(b"HTTP/1.1 408")
        idle.sendall(REQUEST)
        assert answer_on(idle)[0] == 200


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limit")
@pytest.mark.parametrize("start", [b"", REQUEST[:20], REQUEST[:-1], CHUNKED], ids=len)
def test_more_connections_than_files_cost_no_probe_no_request_and_no_row(served, start):
    client, [worker] = served.client, served.workers
    worker.rlimit(resource.RLIMIT_NOFILE, (FILES, FILES))
    with ExitStack() as stack:
        outcomes = stack.enter_context(traffic(client.url, "/rerank", [impression()]))
        for _ in range(2 * FILES):
            stack.enter_context(connect(client)).sendall(start)
        with connect(client) as probe:
            probe.sendall(head("GET", "/readyz", "Connection: close"))
            assert read_to_the_end(probe).startswith(b"HTTP/1.1 200")
        assert worker.num_fds() < FILES
        written = client.metric("darwo_written_rows_total")
        next_outcomes(outcomes)
        eventually(lambda: client.metric("darwo_written_rows_total") > written)
    assert statuses(outcomes) == {200}
    assert client.metric("darwo_dropped_rows_total") == 0


def test_pipelined_requests_are_answered_in_order(served):
    weight = head("POST", "/weight", "Content-Length: 2") + b"{}"
    bad = head("POST", "/rerank", "Content-Length: 2") + b"{}"
    last = head("POST", "/nowhere", "Connection: close")
    with connect(served.client) as connection:
        connection.sendall((REQUEST + bad + weight) * 50 + last)
        answers = read_to_the_end(connection).split(b"HTTP/1.1 ")[1:]
    kinds = [(int(answer[:3]), b'"slate":[' in answer) for answer in answers]
    assert kinds == [(200, True), (400, False), (200, False)] * 50 + [(404, False)]


# Refused once it is read, so that the decision log's buffers are not counted.
UNLOGGED = REQUEST.replace(b'"ptr"', b'"pTr"')


@pytest.mark.parametrize("one", [b"GET /livez HTTP/1.1\r\n\r\n", UNLOGGED], ids=len)
def test_a_flood_of_pipelined_requests_is_answered_in_turn_or_cut(served, one):
    before = memory(served)
    with connect(served.client) as connection, suppress(ConnectionError):
        connection.sendall(one * (2**22 // len(one)) + head("GET", "/", "Connection: close"))
        read_to_the_end(connection)
    assert memory(served) < before + 16
    assert served.client.get("/livez").is_success


def test_a_request_gets_one_answer_however_it_is_sent(served):
    expected = served.client.ask("/rerank", impression())
    ways = {
        (REQUEST[:9], REQUEST[9:-9], REQUEST[-9:]): None,
        (CHUNKED, b"%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)): None,
        (REQUEST.replace(b"/rerank", b"/rerank?page=2"),): None,
        (REQUEST.replace(b"HTTP/1.1", b"HTTP/1.0"),): "close",
        (REQUEST.replace(b"Host:", b"Connection: close\r\nHost:"),): "close",
    }
    for parts, ending in ways.items():
        with connect(served.client) as connection:
            for part in parts:
                connection.sendall(part)
                served.client.get("/livez")  # So that each part is read by itself.
            status, headers, answer = answer_on(connection)
            assert (status, answer, headers["connection"]) == (200, expected, ending)
            assert (headers["content-type"], "date" in headers) == ("application/json", True)
            assert not ending or read_to_the_end(connection) == b""


def test_others_are_answered_while_eight_megabytes_with_a_nan_are_refused(served):
    bodies = [impression(size=200)] * 900 + [changed(impression(size=1), ptr=[math.nan])]
    body = json.dumps({"impressions": bodies}).encode()
    with connect(served.client) as large, connect(served.client) as small:
        large.sendall(head("POST", "/rerank_batch", f"Content-Length: {len(body)}") + body)
        answered = 0
        while not select.select([large], [], [], 0)[0]:
            small.sendall(REQUEST)
            answered += answer_on(small)[0] == 200
        status, _, answer = answer_on(large)
    assert (status, "impressions[900].candidates.ptr[0]" in answer["error"]) == (400, True)
    assert answered > 0

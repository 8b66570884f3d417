"""A small load generator for a service on loopback. It costs a fraction of what it measures."""

import select
import socket
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from time import perf_counter

import httpx
import numpy as np

PATIENCE_SECONDS = 60
_JSON = {"content-type": "application/json"}


@dataclass(frozen=True)
class Load:
    seconds: float
    latencies: np.ndarray
    """From `drive`, in the order that the requests were sent."""
    statuses: Counter[int]


def wire(path: str, body: bytes) -> bytes:
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def drive(
    port: int, requests: Sequence[bytes], count: int, connections: int = 8, rate: float = 0
) -> Load:
    """Send `count` requests in rotation: as fast as they are answered, or at `rate` a second.

    At a rate, latency runs from when a request was due, so a stall counts against all it delays.
    """
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(connections)]
    busy: dict[socket.socket, tuple[int, float, bytearray]] = {}
    latencies, statuses = np.empty(count), Counter()
    sent, started = 0, perf_counter()
    while busy or sent < count:
        wait = PATIENCE_SECONDS
        while idle and sent < count:
            now = perf_counter()
            due = started + sent / rate if rate else now
            if due > now:
                wait = due - now
                break
            connection = idle.pop(0)
            connection.sendall(requests[sent % len(requests)])
            busy[connection] = (sent, due, bytearray())
            sent += 1
        ready, _, _ = select.select(busy, (), (), wait)
        if not ready and wait == PATIENCE_SECONDS:
            raise TimeoutError("The service stopped answering.")
        for connection in ready:
            number, due, answer = busy[connection]
            if not (part := connection.recv(65536)):
                raise ConnectionError("The service closed a connection.")
            answer += part
            if _is_whole(answer):
                latencies[number] = perf_counter() - due
                statuses[int(answer[9:12])] += 1
                del busy[connection]
                idle.append(connection)
    seconds = perf_counter() - started
    for connection in idle:
        connection.close()
    return Load(seconds, latencies, statuses)


def _is_whole(answer: bytearray) -> bool:
    head, _, body = answer.partition(b"\r\n\r\n")
    return bool(body) and len(body) == int(head.split(b"content-length:")[1].split(b"\r")[0])


def drive_from_python(port: int, requests: Sequence[bytes], count: int, clients: int = 4) -> Load:
    """A light load: threads that each use httpx, and so leave the service idle between requests."""

    def ask(first: int) -> list[tuple[float, int]]:
        outcomes = []
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", verify=False) as client:
            for number in range(first, count, clients):
                head, _, body = requests[number % len(requests)].partition(b"\r\n\r\n")
                answer = client.post(head.split()[1].decode(), content=body, headers=_JSON)
                outcomes.append((answer.elapsed.total_seconds(), answer.status_code))
        return outcomes

    started = perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies, statuses = zip(*chain.from_iterable(pool.map(ask, range(clients))), strict=True)
    return Load(perf_counter() - started, np.array(latencies), Counter(statuses))

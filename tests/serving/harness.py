"""Requests, traffic and processes for tests of the running service."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPResponse
from itertools import cycle

import httpx
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from darwo.project import Project
from darwo.serving.launch import launch
from tests.servers import free_port

PATIENCE = 120
"""Seconds for what has no stated deadline. A busy machine must not fail a test."""

# Root writes wherever it likes, unless it gives that up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []


def impression(seed=0, size=40, **fields):
    rng = np.random.default_rng(seed)
    candidates = {
        "item_id": [str(item) for item in rng.choice(10**6, size, replace=False)],
        "price": rng.lognormal(3, 0.6, size).round(2).tolist(),
        "ptr": rng.beta(2, 60, size).round(6).tolist(),
        "ad_rate": rng.uniform(0.01, 0.2, size).round(3).tolist(),
    }
    return {"marketplace": "US", "candidates": candidates} | fields


def changed(body, **columns):
    return body | {"candidates": body["candidates"] | columns}


def as_rows(body):
    columns = body["candidates"]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return body | {"candidates": rows}


def copy_of(project, folder, settings=""):
    shutil.copytree(project.root, folder, dirs_exist_ok=True)
    (folder / "darwo.toml").write_text(settings)
    return Project.open(folder)


def eventually(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


class Client(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=PATIENCE, trust_env=False, verify=False, **options)
        self.url = url

    def send_json(self, path, body):
        """As Python's json writes it, NaN and all."""
        return self.post(path, content=json.dumps(body))

    def ask(self, path, body):
        answer = self.send_json(path, body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def connect(service):
    return socket.create_connection(("127.0.0.1", service.base_url.port), PATIENCE)


def head(method, path, header):
    return f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode()


def answer_on(connection):
    answer = HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.headers, json.loads(answer.read())


@contextmanager
def serving(project):
    with launch(project) as url, Client(url) as client:
        yield client


@dataclass
class Served:
    process: subprocess.Popen
    client: Client

    @property
    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]


@contextmanager
def darwo_serve(project, *options, errors, **environment):
    """The command, with its standard error going to the file `errors`."""
    command = ["serve", "--project", str(project.root), "--port", "0", "--json", *options]
    with errors.open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "darwo", *command],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=log,
        )
    try:
        announced = json.loads(process.stdout.readline())
        assert "url" in announced, announced
        with Client(announced["url"]) as client:
            yield Served(process, client)
    finally:
        process.terminate()
        process.communicate(timeout=PATIENCE)


@contextmanager
def bentoml_serve(home, tag, *options, **environment):
    port = free_port()
    command = ["bentoml", "serve", tag, "--port", str(port), *options]
    process = subprocess.Popen(
        [*UNPRIVILEGED, sys.executable, "-m", *command],
        env=os.environ | {"BENTOML_HOME": str(home)} | environment,
        cwd=home,
    )

    def ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    try:
        with Client(f"http://127.0.0.1:{port}") as client:
            eventually(ready)
            listening = psutil.Process(process.pid).net_connections("tcp")
            assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
            yield client
    finally:
        process.terminate()
        process.wait(PATIENCE)


@dataclass
class Outcome:
    started: float
    seconds: float
    status: int | None
    """None when the connection failed."""
    answer: dict


@contextmanager
def traffic(url, path, bodies, threads=2, headers=None):
    """Keeps asking until the block ends, or a while at most. Yields the outcomes so far."""
    outcomes, stopped = [], threading.Event()
    deadline = time.monotonic() + 2 * PATIENCE

    def keep_asking():
        with Client(url, headers=headers) as client:
            for body in cycle(bodies):
                started = time.monotonic()
                if stopped.wait(0.005) or started > deadline:
                    return
                started = time.monotonic()
                try:
                    answer = client.send_json(path, body)
                    result = answer.status_code, answer.json()
                except httpx.TransportError as error:
                    result = None, {"error": type(error).__name__}
                outcomes.append(Outcome(started, time.monotonic() - started, *result))

    askers = [threading.Thread(target=keep_asking) for _ in range(threads)]
    for asker in askers:
        asker.start()
    try:
        eventually(lambda: len(outcomes) >= 10)
        yield outcomes
    finally:
        stopped.set()
        for asker in askers:
            asker.join()


def next_outcomes(outcomes, count=30):
    """Of requests that start from now on."""
    now = time.monotonic()
    eventually(lambda: sum(one.started > now for one in outcomes) >= count)
    return [one for one in outcomes if one.started > now]


def statuses(outcomes):
    return {one.status for one in outcomes}

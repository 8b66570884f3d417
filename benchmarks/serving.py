"""What a request costs the service, beside the stack as its tutorials would build it.

python -m benchmarks.serving [LOG] [--soak REQUESTS]. With no log, it simulates one.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

import darwo
from benchmarks.load import drive, wire
from benchmarks.search import grid_search, microseconds
from darwo import frameworks
from darwo.feature_repo.history import Observed, now
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.ranking.aggregates import AGGREGATE_NAMES, aggregates
from darwo.settings.schema import Settings
from darwo.tables.log import read_log
from tests.servers import Redis

NUMBERS = ("price", "ptr", "ad_rate")
ROUNDS = 3


class Requests:
    """Varied bodies cut from a log. A short impression is filled up from those that follow it."""

    def __init__(self, log):
        self.log = read_log(log, Settings())
        self.rng = np.random.default_rng(0)

    def pages(self, count):
        names = ("marketplace", "category", "seed_item_id")
        chosen = self.rng.integers(len(self.log), size=count)
        return [({n: getattr(self.log, n)[i].as_py() for n in names}, i) for i in chosen]

    def columns(self, size, count):
        bodies = []
        for page, i in self.pages(count):
            rows = np.arange(size) + self.log.offsets[i]
            numbers = {n: getattr(self.log, n).take(rows, mode="wrap").tolist() for n in NUMBERS}
            ids = self.rng.choice(10**11, size, replace=False) + 10**11
            bodies.append(page | {"candidates": {"item_id": list(map(str, ids)), **numbers}})
        return bodies


def as_rows(body):
    columns = body["candidates"]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return body | {"candidates": rows}


def for_baseline(body, seed):
    items = [row | {"item_id": int(row["item_id"])} for row in as_rows(body)["candidates"]]
    return {"marketplace": 1, "category": seed % 50, "seed_item_id": seed, "items": items}


def as_arrays(body):
    columns = body["candidates"]
    arrays = {name: np.array(columns[name]) for name in NUMBERS}
    return body | {"candidates": {"item_id": np.array(columns["item_id"], object), **arrays}}


def with_features(body):
    values = aggregates(*(np.array(body["candidates"][name]) for name in NUMBERS))
    return {"features": dict(zip(AGGREGATE_NAMES, values.tolist(), strict=True))}


def encoded(path, bodies):
    return [wire(path, json.dumps(body, separators=(",", ":")).encode()) for body in bodies]


class Server:
    """Its CPU time and memory are those of all its processes, the supervisor included."""

    def __init__(self, process, port):
        self.process, self.port = psutil.Process(process.pid), port

    @property
    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def megabytes(self):
        return sum(process.memory_info().rss for process in self.processes) / 2**20

    def drive(self, requests, count, **options):
        load = drive(self.port, requests, count, **options)
        if load.statuses != {200: count}:
            raise RuntimeError(f"The service answered {dict(load.statuses)}.")
        return load

    def cost(self, requests, count, **options):
        """Microseconds of CPU for a request: the median of a few rounds, after a warm-up."""
        self.drive(requests, count // 5, **options)
        costs = []
        for _ in range(ROUNDS):
            before = self.cpu_seconds()
            self.drive(requests, count, **options)
            costs.append(1e6 * (self.cpu_seconds() - before) / count)
        return float(np.median(costs))


@contextmanager
def running(folder, *command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *command, "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "service.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        while not _is_ready(port):
            if process.poll() is not None:
                raise RuntimeError((folder / "service.log").read_text())
            time.sleep(0.2)
        yield Server(process, port)
    finally:
        process.terminate()
        process.wait()


def _is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/readyz", timeout=120).is_success
    except httpx.TransportError:
        return False


@contextmanager
def serving(project, settings=""):
    (project / "darwo.toml").write_text(f"[serving]\n{settings}")
    with running(project, "darwo", "serve") as server:
        while "Ready" not in (project / "service.log").read_text():
            time.sleep(0.1)
        yield server


def run(folder, *arguments):
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


def baseline_cost(scratch, bodies):
    folder = Path(shutil.copytree(Path(__file__).with_name("baseline"), scratch / "baseline"))
    run(folder, "setup_stores.py")
    requests = encoded("/rank", (for_baseline(body, i) for i, body in enumerate(bodies)))
    with running(folder, "bentoml", "serve", "service:Baseline") as server:
        return server.cost(requests, 300)


def print_costs(project, requests, usual, baseline):
    def row(name, cost, compared=True):
        print(f"| {name} | {cost:,.0f} | {f'{baseline / cost:.0f}x' if compared else ''} |")

    rerank = encoded("/rerank", usual)
    weight = encoded("/weight", (page for page, _ in requests.pages(1000)))
    print("| Request | Server CPU, µs | Cheaper than the baseline |\n|---|--:|--:|")
    row("Baseline, 200 candidates and a Feast read", baseline, compared=False)
    with serving(project, "feature_cache_seconds = 3600") as server:
        row("`/rerank`, 200 candidates", server.cost(rerank, 10_000))
        row("The same, on one connection", server.cost(rerank, 5000, connections=1))
        row("The same, as rows", server.cost(encoded("/rerank", map(as_rows, usual)), 5000))
        for size, count in ((20, 10_000), (2000, 1500), (20_000, 150)):
            sized = encoded("/rerank", requests.columns(size, min(1000, count // 5)))
            row(f"`/rerank`, {size:,} candidates", server.cost(sized, count), compared=False)
        batches = encoded("/rerank_batch", ({"impressions": usual[i::20]} for i in range(20)))
        row("`/rerank_batch`, for each of 50 impressions", server.cost(batches, 300) / 50)
        row("`/weight`, features cached", server.cost(weight, 10_000))
        given = encoded("/weight", map(with_features, usual))
        row("`/weight`, features in the request", server.cost(given, 10_000))
    settings = "feature_cache_seconds = 0\nfeature_timeout_seconds = 5\ndecision_log = 'decisions'"
    with serving(project, f"{settings}\nflush_seconds = 0.5") as server:
        row("`/weight`, on a miss with SQLite", server.cost(weight, 4000))
        row("The same, on one connection", server.cost(weight, 3000, connections=1))
        row("`/rerank`, 200 candidates, with the decision log", server.cost(rerank, 8000))
    if not darwo.load(project=project).model.weight_only.predictors.keys() - {"features"}:
        print("\nThis log gave /weight nothing to learn, so it read no features.")


def print_on_redis(project, requests, baseline):
    """With Redis healthy, then frozen under load."""
    weight = encoded("/weight", (page for page, _ in requests.pages(1000)))
    rerank = encoded("/rerank", requests.columns(200, 100))
    with Redis(project) as redis:
        redis.configure(project)
        placement = darwo.load(project=project).model.placement
        observed = Observed.of(requests.log, placement)
        fresh = np.full(len(observed.profile), now())
        Online(Project.open(project), 10).push(replace(observed, timestamp=fresh))
        with serving(project, "feature_cache_seconds = 0") as server:
            many, one = server.cost(weight, 3000), server.cost(weight, 2000, connections=1)
            mixed = [request for pair in zip(weight, rerank, strict=False) for request in pair]
            with redis.frozen():
                load = server.drive(mixed, 5000, connections=64, rate=1000)
    (project / "feature_store.yaml").unlink()
    print(
        f"\nOn a miss with Redis, /weight costs {many:.0f} µs ({baseline / many:.0f}x "
        f"cheaper than the baseline), and {one:.0f} µs ({baseline / one:.0f}x) on one connection."
    )
    print(
        f"With Redis frozen for 5 s, the slowest /weight took {1e3 * load.latencies[::2].max():.0f}"
        f" ms, and the slowest /rerank {1e3 * load.latencies[1::2].max():.1f} ms."
    )


def print_under_load(project, usual, soak):
    rerank = encoded("/rerank", usual)
    print("\n| Workers | Saturation, requests/s | At half of it: p50, ms | p99 | p99.9 |")
    print("|--:|--:|--:|--:|--:|")
    for workers in (2, 1):
        with serving(project, f"workers = {workers}") as server:
            server.drive(rerank, 5000)
            most = 50_000 / server.drive(rerank, 50_000, connections=64).seconds
            half = server.drive(rerank, int(5 * most), connections=64, rate=most / 2)
            shown = [f"{1e3 * ms:.2f}" for ms in np.percentile(half.latencies, (50, 99, 99.9))]
            print(f"| {workers} | {most:,.0f} | {' | '.join(shown)} |")
            if workers == 1:
                print_memory(server, rerank, soak)


def print_memory(server, requests, soak):
    print("\n| Further requests | Memory of all processes, MB |\n|--:|--:|")
    for quarter in range(5):
        if quarter:
            server.drive(requests, soak // 4, connections=32)
        print(f"| {quarter * (soak // 4):,} | {server.megabytes():.1f} |")


def print_in_process(project, requests):
    rerank = darwo.load(project=project).rerank
    print("\n| Candidates | NumPy grid, µs | `Ranker.rerank`: lists | arrays | rows |")
    print("|--:|--:|--:|--:|--:|")
    for size, count in ((20, 1000), (200, 1000), (2000, 100), (20_000, 20)):
        bodies = requests.columns(size, count)
        arrays = list(map(as_arrays, bodies))
        calls = [(grid_search, [[one["candidates"][n] for n in NUMBERS] for one in arrays])]
        calls += [(rerank, [[one] for one in form]) for form in (bodies, arrays)]
        calls += [(rerank, [[as_rows(one)] for one in bodies])]
        grid, *ours = np.median([[microseconds(*call) for call in calls] for _ in range(5)], axis=0)
        cells = " | ".join(f"{cost:,.0f} ({cost / grid:.2f} of the grid)" for cost in ours)
        print(f"| {size:,} | {grid:,.0f} | {cells} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--soak", type=int, default=1_000_000)
    arguments = parser.parse_args()
    frameworks.prepare()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["BENTOML_HOME"] = str(scratch / "bentoml")
        for name in ("DARWO_PROJECT", "DARWO_TOKEN", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            os.environ.pop(name, None)
        log = arguments.log or str(scratch / "log.parquet")
        if not arguments.log:
            run(scratch, "-m", "darwo", "simulate", "--impressions", "8000", "--out", log)
        run(scratch, "-m", "darwo", "train", log)
        run(scratch, "-m", "darwo", "promote", "--force")
        requests = Requests(log)
        usual = requests.columns(200, 1000)
        baseline = baseline_cost(scratch, usual)
        print_costs(scratch, requests, usual, baseline)
        if shutil.which("redis-server"):
            print_on_redis(scratch, requests, baseline)
        print_in_process(scratch, requests)
        print_under_load(scratch, usual, arguments.soak)


if __name__ == "__main__":
    main()

"""What a request costs the service, beside the stack as its tutorials would build it.

python -m benchmarks.serving [LOG] [--soak REQUESTS]. With no log, it simulates one.
Servers take turns within each round, so that a machine's changes of pace fall on all alike.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil
import pyarrow.parquet as pq

import darwo
from benchmarks.load import drive, drive_from_python, wire
from benchmarks.search import grid_search, microseconds
from darwo import frameworks
from darwo.feature_repo.history import Observed, now
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.ranking.aggregates import AGGREGATE_NAMES, aggregates
from darwo.settings.schema import Settings
from darwo.tables.frame import impressions_from_frame
from tests.servers import Redis, free_port

NUMBERS = ("price", "ptr", "ad_rate")
ROUNDS = 3
UNCACHED = """feature_cache_seconds = 0
feature_timeout_seconds = 5
decision_log = "decisions"
flush_seconds = 0.25"""


class Requests:
    """Varied bodies cut from a log. A short impression is filled up from those that follow it."""

    def __init__(self, log):
        self.log = impressions_from_frame(pq.read_table(log), Settings())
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

    def drive(self, requests, count, driver=drive, **options):
        load = driver(self.port, requests, count, **options)
        if load.statuses != {200: count}:
            raise RuntimeError(f"The service answered {dict(load.statuses)}.")
        return load

    def cost(self, requests, count, **options):
        """Microseconds of CPU for a request, after a warm-up."""
        self.drive(requests, count // 10, **options)
        before = self.cpu_seconds()
        self.drive(requests, count, **options)
        return 1e6 * (self.cpu_seconds() - before) / count


@contextmanager
def running(folder, *command, announcement=""):
    port = free_port()
    command = [sys.executable, "-m", *command, "--host", "127.0.0.1", "--port", str(port)]
    output = folder / f"service-{port}.log"
    with output.open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        while not (announcement in output.read_text() and _is_ready(port)):
            if process.poll() is not None:
                raise RuntimeError(output.read_text())
            time.sleep(0.1)
        yield Server(process, port)
    finally:
        process.terminate()
        process.wait()


def _is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/readyz", timeout=120).is_success
    except httpx.TransportError:
        return False


def serving(project, settings=""):
    (project / "darwo.toml").write_text(f"[serving]\n{settings}")
    return running(project, "darwo", "serve", announcement="Ready")


def run(folder, *arguments):
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


@contextmanager
def baseline_serving(scratch):
    folder = Path(shutil.copytree(Path(__file__).with_name("baseline"), scratch / "baseline"))
    run(folder, "setup_stores.py")
    with running(folder, "bentoml", "serve", "service:Baseline") as server:
        yield server


def print_costs(baseline, plain, uncached, requests, usual):
    """`uncached` also writes the decision log. Returns the baseline's cost at saturation."""
    ranked = encoded("/rank", (for_baseline(body, i) for i, body in enumerate(usual)))
    rerank = encoded("/rerank", usual)
    rows = encoded("/rerank", map(as_rows, usual))
    batches = encoded("/rerank_batch", ({"impressions": usual[i::20]} for i in range(20)))
    weight = encoded("/weight", (page for page, _ in requests.pages(1000)))
    given = encoded("/weight", map(with_features, usual))
    light = {"driver": drive_from_python}
    full_load, light_load = "Baseline, 200 candidates and a Feast read", "The same, at light load"

    def sized(size, count):
        bodies = encoded("/rerank", requests.columns(size, min(500, count // 5)))
        return f"`/rerank`, {size:,} candidates", None, partial(plain.cost, bodies, count)

    # A row's name, the row that it is compared with, and how to measure it.
    cases = [
        (full_load, None, lambda: baseline.cost(ranked, 120)),
        (light_load, None, lambda: baseline.cost(ranked, 120, **light)),
        ("`/rerank`, 200 candidates", full_load, lambda: plain.cost(rerank, 8000)),
        (
            "The same, at light load: four Python clients",
            light_load,
            lambda: plain.cost(rerank, 2400, **light),
        ),
        ("The same, with the decision log", full_load, lambda: uncached.cost(rerank, 8000)),
        ("The same, on one connection", full_load, lambda: plain.cost(rerank, 3000, connections=1)),
        ("The same, as rows", full_load, lambda: plain.cost(rows, 3000)),
        *(sized(size, count) for size, count in ((20, 6000), (2000, 600), (20_000, 50))),
        (
            "`/rerank_batch`, for each of 50 impressions",
            full_load,
            lambda: plain.cost(batches, 100) / 50,
        ),
        ("`/weight`, features cached", full_load, lambda: plain.cost(weight, 5000)),
        ("`/weight`, features in the request", full_load, lambda: plain.cost(given, 5000)),
        ("`/weight`, on a miss with SQLite", full_load, lambda: uncached.cost(weight, 1500)),
    ]
    rounds = [[measure() for _, _, measure in cases] for _ in range(ROUNDS)]
    costs = dict(zip((name for name, _, _ in cases), np.median(rounds, axis=0), strict=True))
    print("| Request | Server CPU, µs | Cheaper than the baseline |\n|---|--:|--:|")
    for name, peer, _ in cases:
        ratio = f"{costs[peer] / costs[name]:.0f}x" if peer else ""
        print(f"| {name} | {costs[name]:,.0f} | {ratio} |")
    return costs[full_load]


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
                load = server.drive(mixed, 3000, connections=64, rate=1000)
    (project / "feature_store.yaml").unlink()
    print(
        f"\nOn a miss with Redis, /weight costs {many:.0f} µs ({baseline / many:.0f}x "
        f"cheaper than the baseline), and {one:.0f} µs ({baseline / one:.0f}x) on one connection."
    )
    print(
        f"With Redis frozen for 3 s, the slowest /weight took {1e3 * load.latencies[::2].max():.0f}"
        f" ms, and the slowest /rerank {1e3 * load.latencies[1::2].max():.1f} ms."
    )


def print_under_load(servers, requests):
    print("\n| Workers | Saturation, requests/s | At half of it: p50, ms | p99 | p99.9 |")
    print("|--:|--:|--:|--:|--:|")
    for workers, server in servers.items():
        server.drive(requests, 2000, connections=64)
        most = 20_000 / server.drive(requests, 20_000, connections=64).seconds
        half = server.drive(requests, int(1.5 * most), connections=64, rate=most / 2)
        shown = [f"{1e3 * ms:.2f}" for ms in np.percentile(half.latencies, (50, 99, 99.9))]
        print(f"| {workers} | {most:,.0f} | {' | '.join(shown)} |")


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
        grid, *ours = np.median([[microseconds(*call) for call in calls] for _ in range(3)], axis=0)
        cells = " | ".join(f"{cost:,.0f} ({cost / grid:.2f} of the grid)" for cost in ours)
        print(f"| {size:,} | {grid:,.0f} | {cells} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--soak", type=int, default=100_000)
    arguments = parser.parse_args()
    frameworks.prepare()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["BENTOML_HOME"] = str(scratch / "bentoml")
        for name in ("DARWO_PROJECT", "DARWO_TOKEN", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            os.environ.pop(name, None)
        log = arguments.log or str(scratch / "log.parquet")
        if not arguments.log:
            run(scratch, "-m", "darwo", "simulate", "--impressions", "5000", "--out", log)
        run(scratch, "-m", "darwo", "train", log)
        run(scratch, "-m", "darwo", "promote", "--force")
        requests = Requests(log)
        usual = requests.columns(200, 1000)
        rerank = encoded("/rerank", usual)
        with serving(scratch, "feature_cache_seconds = 3600") as plain:
            with baseline_serving(scratch) as baseline, serving(scratch, UNCACHED) as uncached:
                cost = print_costs(baseline, plain, uncached, requests, usual)
            with serving(scratch, "workers = 2") as two:
                print_under_load({1: plain, 2: two}, rerank)
            print_memory(plain, rerank, arguments.soak)
        if not darwo.load(project=scratch).model.weight_only.predictors.keys() - {"features"}:
            print("\nThis log gave /weight nothing to learn, so it read no features.")
        if shutil.which("redis-server"):
            print_on_redis(scratch, requests, cost)
        print_in_process(scratch, requests)


if __name__ == "__main__":
    main()

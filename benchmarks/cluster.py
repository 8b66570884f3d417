"""What a billion candidates cost to score: in threads, and on a Dask cluster on loopback."""

import argparse
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from distributed import Client, LocalCluster

from benchmarks.size import darwo, shuffle, simulated
from darwo.project import Project
from darwo.registry.models import Registry
from darwo.tables.score import score_log

IMPRESSIONS = 40_000
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


def cpu_seconds(client):
    """The workers', and this process's, which holds the scheduler too."""
    return time.process_time() + sum(client.run(time.process_time).values())


def main(impressions):
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        folder = Path(name)
        darwo(folder, "train", simulated(folder, 1000))
        project = Project.open(folder)
        model, out = Registry(project).load("1"), folder / "scores.parquet"
        places = {"Threads": None, "Dask, 2 workers": cluster.scheduler_address}
        for scheduler in places.values():  # Load the kernels everywhere.
            score_log(model, "1", folder / "log.parquet", out, project.settings, scheduler)

        logs = {"Grouped": simulated(folder, impressions), "Shuffled": folder / "shuffled.parquet"}
        shuffle(*map(str, (*logs.values(), folder / "sort")))
        billions = pq.read_metadata(logs["Grouped"]).num_rows / 1e9
        first = None
        print("| Rows | Where | Wall, s | CPU, s | Core-minutes for a billion | Same file |")
        print("|---|---|--:|--:|--:|---|")
        for layout, log in logs.items():
            for place, scheduler in places.items():
                wall, cpu = time.perf_counter(), cpu_seconds(client)
                score_log(model, "1", log, out, project.settings, scheduler)
                wall, cpu = time.perf_counter() - wall, cpu_seconds(client) - cpu
                first = first or out.read_bytes()
                figures = f"{wall:.1f} | {cpu:.1f} | {cpu / 60 / billions:.1f}"
                print(f"| {layout} | {place} | {figures} | {out.read_bytes() == first} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=IMPRESSIONS)
    main(parser.parse_args().impressions)

"""Time and peak memory of the commands that stream a log, as whole processes.

With --impressions 1000000, the larger log needs about 40 GB of temporary disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from darwo.ranking.columns import LOG_COLUMNS

IMPRESSIONS = 30_000
# Streaming is the quickest way for PyArrow to read a large file, and so the hardest peer.
READ = """
import sys, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1])
for batch in file.iter_batches(1 << 20, columns=set(sys.argv[2:]) & set(file.schema.names)):
    pass
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    gib: float


def measure(*arguments):
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            raise SystemExit(output.read())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 2**30)


def darwo(folder, *arguments):
    return measure("-m", "darwo", *arguments, "--project", folder)


def simulated(folder, impressions):
    (folder / "darwo.toml").write_text("embedded = true\n")
    darwo(folder, "simulate", "--impressions", impressions, "--out", folder / "log.parquet")
    return folder / "log.parquet"


def shuffle(source, target, scratch):
    with duckdb.connect(config={"memory_limit": "4GB", "temp_directory": scratch}) as database:
        database.read_parquet(source).order("hash(impression_id, item_id)").to_parquet(target)


def costs(folder, impressions):
    log, shuffled = simulated(folder, impressions), folder / "shuffled.parquet"
    score = ("--model", "1", "--out", folder / "scores.parquet")
    yield "`check`", darwo(folder, "check", log)
    yield "`train`", darwo(folder, "train", log)
    yield "`compare`", darwo(folder, "compare", log, "--out", folder / "report.html")
    yield "`score`", darwo(folder, "score", log, *score)
    yield "PyArrow's read", measure("-c", READ, log, *(column.name for column in LOG_COLUMNS))
    # In a process of its own, as a child's peak memory starts from its parent's.
    arguments = tuple(map(str, (log, shuffled, folder / "sort")))
    measure("-c", f"from benchmarks.size import shuffle; shuffle{arguments}")
    yield "`train`, rows shuffled", darwo(folder, "train", shuffled)
    yield "`score`, rows shuffled", darwo(folder, "score", shuffled, *score)


def main(impressions):
    with tempfile.TemporaryDirectory() as folder:  # Compile the kernels first.
        dict(islice(costs(Path(folder), 1000), 4))
    print("| Impressions | Command | Wall, s | CPU, s | Peak memory, GiB | CPU against a tenth |")
    print("|--:|---|--:|--:|--:|--:|")
    tenth = {}
    for size in (impressions // 10, impressions):
        measured = {}
        with tempfile.TemporaryDirectory() as folder:
            for name, cost in costs(Path(folder), size):
                measured[name] = cost
                growth = f"{cost.cpu / tenth[name].cpu:.1f}" if tenth else ""
                figures = f"{cost.wall:.1f} | {cost.cpu:.1f} | {cost.gib:.2f} | {growth}"
                print(f"| {size:,} | {name} | {figures} |", flush=True)
        tenth = measured
    score, read = measured["`score`"], measured["PyArrow's read"]
    print(
        f"\nOn the larger log, `score` takes {score.wall / read.wall:.1f} times the wall time of "
        f"PyArrow's read, and {score.cpu / read.cpu:.1f} times its CPU time."
    )
    shuffled = measured["`score`, rows shuffled"]
    print(f"On shuffled rows it takes {shuffled.cpu / score.cpu:.1f} times the CPU time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=IMPRESSIONS)
    main(parser.parse_args().impressions)

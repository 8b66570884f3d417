"""The processor time of a step: on a large day beside only reading it, and as a log grows old."""

import argparse
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import darwo
from benchmarks.worlds import SHIFTS, traffic
from darwo.settings.schema import Settings
from darwo.tables.log import open_log

_IN_A_FILE = 50_000


def timed(name: str, work: Callable[..., object], *arguments: object, **options: object) -> None:
    start = time.process_time()
    work(*arguments, **options)
    print(f"| {name} | {time.process_time() - start:.1f} |", flush=True)


def read(folder: Path) -> None:
    with open_log(folder, Settings()) as opened:
        sum(opened.map(len, "Reading"))


def large_day(folder: Path, project: Path, impressions: int) -> None:
    for file in range(impressions // _IN_A_FILE):
        log = traffic(_IN_A_FILE, file + 1, SHIFTS["dearer"]).log(file)
        ids = log["impression_id"].cat.rename_categories(f"{file}-{{}}".format)
        log.assign(impression_id=ids, model_version="1").to_parquet(folder / f"{file}.parquet")
    timed(f"Reading and checking {impressions:,} impressions", read, folder)
    timed("`steer` on them", darwo.steer, folder, project=project)
    timed("`evaluate` on them", darwo.evaluate, folder, project=project)


def small_day(folder: Path, project: Path, old_files: int) -> None:
    log = traffic(10_000, 1, SHIFTS["dearer"]).log(1).assign(model_version="1")
    log.to_parquet(folder / "new.parquet")
    old = traffic(10, 0).log(0, day=-30).assign(model_version="1")
    written, stored = old["timestamp"].max().timestamp(), old.to_parquet()
    for file in range(old_files):
        (folder / f"{file}.parquet").write_bytes(stored)
        os.utime(folder / f"{file}.parquet", (written, written))
    timed(f"`steer` on 10,000, among {old_files:,} old files", darwo.steer, folder, project=project)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=1_000_000)
    impressions = parser.parse_args().impressions
    with TemporaryDirectory() as root:
        trained = Path(root, "trained")
        trained.mkdir()
        darwo.train(traffic(10_000, 0).log(0, day=-2), project=trained)
        darwo.promote(project=trained)
        darwo.steer(traffic(2000, 0).log(0, day=-1).assign(model_version="1"), project=trained)
        print("| Work | Processor seconds |\n|---|---|")
        for case, size in ((small_day, 0), (small_day, 5000), (large_day, impressions)):
            with TemporaryDirectory() as folder, TemporaryDirectory() as project:
                shutil.copytree(trained, project, dirs_exist_ok=True)
                case(Path(folder), Path(project), size)


if __name__ == "__main__":
    main()

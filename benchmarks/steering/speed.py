"""The processor time of a step on one large day, beside that of only reading the day."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import darwo
from benchmarks.worlds import SHIFTS, traffic
from darwo.settings.schema import Settings
from darwo.tables.log import open_log

_IN_A_FILE = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=1_000_000)
    impressions = parser.parse_args().impressions
    with TemporaryDirectory() as project:
        folder = Path(project, "served")
        folder.mkdir()
        darwo.train(traffic(10_000, 0).log(0, day=-2), project=project)
        darwo.promote(project=project)
        darwo.steer(traffic(2000, 0).log(0, day=-1).assign(model_version="1"), project=project)
        for file in range(impressions // _IN_A_FILE):
            log = traffic(_IN_A_FILE, file + 1, SHIFTS["dearer"]).log(file)
            ids = log["impression_id"].cat.rename_categories(f"{file}-{{}}".format)
            log.assign(impression_id=ids, model_version="1").to_parquet(folder / f"{file}.parquet")

        def read() -> None:
            with open_log(folder, Settings()) as opened:
                sum(opened.map(len, "Reading"))

        print("| Work | Processor seconds |\n|---|---|")
        for name, work in {
            "Reading and checking the log": read,
            "`steer`": lambda: darwo.steer(folder, project=project),
            "`evaluate`": lambda: darwo.evaluate(folder, project=project),
        }.items():
            start = time.process_time()
            work()
            print(f"| {name} | {time.process_time() - start:.1f} |", flush=True)


if __name__ == "__main__":
    main()

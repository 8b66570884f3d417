"""Runs every benchmark, each in a process of its own, and prints the tables of the docs.

Takes the folder with the public data sets. Without it, only simulated data is used.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?")
parser.add_argument("--full", action="store_true", help="With all seeds, which takes hours.")
parser.add_argument("--release", help="An earlier release's `src`, to time its commands too.")
options = parser.parse_args()
logs = [str(Path(options.data, "giftware_onlineretail.parquet"))] if options.data else []

# Those that time something come first, so that the machine is free for other work the sooner.
BENCHMARKS = {
    "search": [],
    "serving": logs,
    "commands": [options.release] if options.release else [],
    "size": [],
    "steering.speed": [],
    "features": [],
    "cluster": [],
    "revenue": logs,
    "segments": [],
    "frontier": [],
    "steering": [],
    "correction": logs,
    "lift": ["--data", options.data] if options.data else [],
    "tuner": [],
}
FEWER_SEEDS = {
    "correction": ["--seeds", "1"],
    "lift": ["--tests", "200"],
    "tuner": ["--seeds", "3", "--suites", "standard", "held-out", "log-held-out"],
}
failed = []
for name, arguments in BENCHMARKS.items():
    arguments = [*arguments, *([] if options.full else FEWER_SEEDS.get(name, []))]
    print(f"\n## {name}\n", flush=True)
    start = time.monotonic()
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
        failed.append(name)
    print(f"\n{name} took {(time.monotonic() - start) / 60:.1f} minutes.", flush=True)
if failed:
    sys.exit(f"These benchmarks failed: {', '.join(failed)}.")

"""Runs every benchmark, each in a process of its own, and prints the tables of the docs.

Takes the folder with the public data sets. Without it, only simulated data is used.
"""

import subprocess
import sys
import time
from pathlib import Path

data = sys.argv[1:2]
logs = [str(Path(folder, "giftware_onlineretail.parquet")) for folder in data]
QUALITY = {
    "tuner": [],
    "lift": ["--data", *data] if data else [],
    "correction": logs,
    "revenue": logs,
    "segments": [],
    "frontier": [],
    "steering": [],
}
SPEED = {
    "features": [],
    "cluster": [],
    "size": [],
    "steering.speed": [],
    "search": [],
    "serving": logs,
    "commands": [],
}
failed = []
for name, arguments in (QUALITY | SPEED).items():
    print(f"\n## {name}\n", flush=True)
    start = time.monotonic()
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
        failed.append(name)  # The others' tables are still worth their hour.
    print(f"\n{name} took {(time.monotonic() - start) / 60:.1f} minutes.", flush=True)
if failed:
    sys.exit(f"These benchmarks failed: {', '.join(failed)}.")

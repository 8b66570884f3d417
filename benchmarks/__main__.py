"""Runs every benchmark, each in a process of its own, and prints the tables of the docs.

Takes the folder with the public data sets. Without it, only simulated data is used.
"""

import subprocess
import sys
from pathlib import Path

data = sys.argv[1:2]
logs = [str(Path(folder, "giftware_onlineretail.parquet")) for folder in data]
BENCHMARKS = {
    "revenue": logs,
    "segments": [],
    "correction": logs,
    "steering": [],
    "steering.speed": [],
    "frontier": [],
    "search": [],
    "serving": logs,
    "features": [],
    "commands": [],
    "size": [],
    "cluster": [],
    "tuner": [],
    "lift": ["--data", *data] if data else [],
}
for name, arguments in BENCHMARKS.items():
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)

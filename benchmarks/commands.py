"""The wall time of each interface on a small log, start-up included.

Takes the `src` folder of an earlier release's checkout, to run beside it on the same log.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

IMPRESSIONS = 10_000
COMMANDS = [
    "--help",
    "check log.parquet",
    "train log.parquet",
    "promote --force",
    "status",
    "score log.parquet --out scores.parquet",
    "explain log.parquet s0-7",
    "compare log.parquet",
    "doctor",
    "tune simulate",
    "build",
]
NEW_COMMANDS = ["evaluate log.parquet", "slots log.parquet", "rollout status"]
# uv installs no bytecode, and whichever command came first would pay for compiling it.
FRAMEWORKS = """
import bentoml, duckdb, feast.infra.offline_stores.duckdb, ibis.backends.duckdb, matplotlib.figure
import mlflow.pyfunc, numba, redis, scipy.stats, sklearn.gaussian_process, xgboost
mlflow.MlflowClient("sqlite:///warm.db").search_experiments()
"""
IN_PROCESS = """
import time, darwo, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///.darwo/mlflow.db")
log = pandas.read_parquet("log.parquet")
scorers = {
    "`Ranker.score`": darwo.load().score,
    "MLflow's `predict`": mlflow.pyfunc.load_model("models:/darwo@champion").predict,
}
for name, score in scorers.items():
    for size, frame in (("one impression", log[log.impression_id == "s0-7"]), ("the log", log)):
        score(frame)
        start = time.perf_counter()
        score(frame)
        print(f"| {name}, {size} | {time.perf_counter() - start:.3f} | | |")
"""


def runner(folder, source=None):
    folder.mkdir()
    own = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "BENTOML_HOME": f"{folder}/bentoml"}
    own |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": "", "DARWO_PROJECT": ""}
    own |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder.parent}/bytecode"}
    own |= {"PYTHONPATH": str(Path(source).resolve())} if source else {}

    def run(*arguments):
        options = {"cwd": folder, "env": os.environ | own, "capture_output": True, "text": True}
        start = time.perf_counter()
        printed = subprocess.run([sys.executable, *arguments], check=True, **options).stdout
        return time.perf_counter() - start, printed

    return run


def print_row(name, runs, command):
    ours, *theirs = (run("-m", "darwo", *command.split())[0] for run in runs)
    beside = f"{theirs[0]:.2f} | {ours / theirs[0]:.2f}" if theirs else " | "
    print(f"| {name} | {ours:.2f} | {beside} |", flush=True)


def main(release=None):
    print("| Call | Wall, s | The release, s | Ratio |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        runs = [runner(ours), *([runner(theirs, release)] if release else [])]
        runner(Path(scratch, "warm"))("-c", FRAMEWORKS)
        for name in ("`darwo demo`, compiling its kernels", "`darwo demo` again"):
            print_row(name, runs, "demo")
        print_row(
            "`darwo simulate`", runs[:1], f"simulate --impressions {IMPRESSIONS} --out log.parquet"
        )
        if release:
            (theirs / "log.parquet").symlink_to(ours / "log.parquet")
        for command in COMMANDS + NEW_COMMANDS:
            name = command.partition(" log")[0].removesuffix(" --force")
            print_row(f"`darwo {name}`", runs if command in COMMANDS else runs[:1], command)
        print(runs[0]("-c", IN_PROCESS)[1], end="")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The wall time of each interface on a small log, start-up included."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

IMPRESSIONS = 10_000
COMMANDS = [
    "--help",
    f"simulate --impressions {IMPRESSIONS} --out log.parquet",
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
        print(f"| {name}, {size} | {time.perf_counter() - start:.3f} |")
"""


def main():
    print("| Call | Wall, s |\n|---|--:|")
    with TemporaryDirectory() as folder:
        own = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "BENTOML_HOME": f"{folder}/bentoml"}
        own |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": "", "DARWO_PROJECT": ""}

        def run(*arguments):
            options = {"cwd": folder, "env": os.environ | own, "capture_output": True, "text": True}
            start = time.perf_counter()
            printed = subprocess.run([sys.executable, *arguments], check=True, **options).stdout
            return time.perf_counter() - start, printed

        for name in ("`darwo demo`, compiling its kernels", "`darwo demo` again"):
            print(f"| {name} | {run('-m', 'darwo', 'demo')[0]:.1f} |", flush=True)
        print(f"| `import darwo` | {run('-c', 'import darwo')[0]:.2f} |")
        for command in COMMANDS:
            name = command.partition(" log")[0].partition(" --i")[0].removesuffix(" --force")
            print(f"| `darwo {name}` | {run('-m', 'darwo', *command.split())[0]:.2f} |", flush=True)
        print(run("-c", IN_PROCESS)[1], end="")


if __name__ == "__main__":
    main()

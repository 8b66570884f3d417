import os
import subprocess
import sys

import pytest

from darwo.frameworks import cause_of, redacted
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://me:a@b/c d@db:5432/mlflow", "postgresql://me:***@db:5432/mlflow"),
        ("redis://:secret@cache", "redis://:***@cache"),
        ("cache:6379,password=a&b c,db=1", "cache:6379,password=***,db=1"),
        (
            "postgresql://db/mlflow?user=me&password=x",
            "postgresql://db/mlflow?user=me&password=***",
        ),
        ("https://dapi0123@mlflow/path", "https://***@mlflow/path"),
        ("https://dapi0123:@mlflow", "https://***:@mlflow"),
        (f"https://{'t' * 40}:x-oauth-basic@mlflow", "https://***:***@mlflow"),
        ("http://mlflow:5000/path", "http://mlflow:5000/path"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_passwords_are_masked_and_nothing_else(text, shown):
    assert redacted(text) == shown


def test_a_long_wrapper_gives_way_to_its_cause():
    error = RuntimeError("retries " * 50)
    error.__cause__ = OSError("http://me:secret@host refused.\nDetail")
    assert cause_of(error) == "http://me:***@host refused"


HOST = """
import gc, logging, os, sys, warnings
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
import feast, mlflow, darwo, darwo.api.train
del os.environ["MLFLOW_DISABLE_TELEMETRY"]

def settings():
    loggers = map(logging.getLogger, ("", "mlflow", "feast"))
    return (
        {name: value for name, value in os.environ.items() if "MLFLOW" in name or "GUARD" in name},
        [(logger.level, logger.handlers[:]) for logger in loggers],
        (gc.get_threshold(), warnings.showwarning, warnings.filters[:], mlflow.get_tracking_uri()),
    )

create_run, switches = mlflow.MlflowClient.create_run, set()
def noting(*args, **options):
    switches.add(os.environ.get("MLFLOW_DISABLE_TELEMETRY"))
    return create_run(*args, **options)
mlflow.MlflowClient.create_run = noting

before = settings()
import darwo.feature_repo.definitions
darwo.train("log.parquet", policy="priced")
darwo.promote(force=True)
darwo.load()
assert darwo.doctor().ok
assert settings() == before, (settings(), before)
assert switches == {"true"}, "usage data was not turned off"
warnings.warn("the host's own", DeprecationWarning)
"""


def test_the_python_functions_leave_the_process_as_they_found_it(tmp_path):
    write_table(tmp_path / "log.parquet", simulate(700))
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("MLF", "TYP"))
    }
    command = [sys.executable, "-c", HOST]
    ended = subprocess.run(command, cwd=tmp_path, env=kept, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "the host's own" in ended.stderr
    assert ended.stderr.count("Warning:") == 1, ended.stderr
    assert {path.name for path in tmp_path.iterdir()} == {".darwo", "log.parquet"}

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Tests must never reach a developer's own project or tracking server.
for name in ("DARWO_PROJECT", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
    os.environ.pop(name, None)
os.environ.pop("COLUMNS", None)  # It would wrap the sentences that tests look for.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", BENTOML_DO_NOT_TRACK="true")


@pytest.fixture(scope="session")
def public_data():
    """Finds a public data set by file name, or skips: they are not part of the repository."""
    folder = Path(os.environ.get("DARWO_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is absent: set DARWO_DATA to the folder that holds it")
        return folder / name

    return find


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, which saves importing the frameworks each time."""
    from darwo.cli.app import main

    def run(*args):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["darwo", *map(str, args)])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(args, ended.value.code or 0, *capsys.readouterr())

    return run

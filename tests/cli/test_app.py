import subprocess
import sys
from importlib.metadata import version

import pytest

from darwo.cli.app import PANELS

HEAVY = {"bentoml", "feast", "mlflow", "numba", "numpy", "pandas", "pyarrow", "xgboost"}


@pytest.mark.parametrize("code", ["import darwo", "import darwo.cli.app as app; app.build_app()"])
def test_starting_loads_nothing_heavy(code):
    script = f"{code}; import sys; print(*sys.modules)"
    assert not HEAVY & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.parametrize("name", [name for names in PANELS.values() for name in names])
def test_each_commands_help_has_an_example(cli, name):
    assert "Example" in cli(name, "--help").stdout


def test_version(cli):
    assert cli("--version").stdout == f"darwo {version('darwo')}\n"

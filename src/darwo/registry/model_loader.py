"""Loads a darwo model for `mlflow.pyfunc`. Each model has a copy, as code/darwo_model.py."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def _load_pyfunc(data_path: str) -> Any:
    # An installed darwo reads every earlier format, and must not be hidden by a model's copy.
    if find_spec("darwo") is None:
        sys.path.append(str(Path(__file__).resolve().with_name("darwo.zip")))
    return import_module("darwo.registry.stored")._load_pyfunc(data_path)

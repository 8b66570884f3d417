"""A model as an MLflow folder: JSON, no pickle. `mlflow.pyfunc` loads it through this module."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from darwo.errors import StoreError
from darwo.ranking.columns import IMPRESSION_ID, LABELS, REQUEST_COLUMNS
from darwo.ranking.model import Model
from darwo.settings.schema import Settings

if TYPE_CHECKING:
    import pandas as pd
    from mlflow.models import ModelSignature

    from darwo.ranking.decider import Decider

FORMAT_VERSION = 2
"""Each format adds fields with defaults, so all decode into the same Model."""
DATA = "data/darwo"
MODEL_FILE = "model.json"
READING_FILE = "reading.json"
"""The settings with which `predict` reads a frame: the training project's."""
VERSION_FILE = "version.txt"
"""Filled in after registration, since the registry chooses the number."""

_LOADERS = re.compile(rb"loader_module: darwo(_model|\.registry\.stored)\b")


class BrokenModelError(StoreError):
    """The files arrived, and are not a model that this darwo can run. Retrying will not help."""


class _Header(msgspec.Struct):
    format_version: int


def decode_model(stored: bytes) -> Model:
    """The inverse of `msgspec.json.encode(model)`."""
    try:
        found = msgspec.json.decode(stored, type=_Header).format_version
        if found > FORMAT_VERSION:
            raise BrokenModelError(
                f"The model has format {found}, and this darwo reads up to {FORMAT_VERSION}. "
                "Upgrade darwo."
            )
        return msgspec.json.decode(stored, type=Model)
    except msgspec.DecodeError as error:
        raise BrokenModelError(f"{MODEL_FILE} is damaged ({error}). Train again.") from None


def read_model(folder: Path) -> Model:
    """The model in a folder that `write_model` made. Needs no MLflow."""
    for name in ("MLmodel", *(f"{DATA}/{n}" for n in (MODEL_FILE, READING_FILE, VERSION_FILE))):
        if not (folder / name).is_file():
            raise BrokenModelError(f"Its {name} is missing. Use a model that `darwo train` made.")
    if not _LOADERS.search((folder / "MLmodel").read_bytes()):
        raise BrokenModelError("Its MLmodel is damaged, or names another loader. Train again.")
    return decode_model((folder / DATA / MODEL_FILE).read_bytes())


def write_model(folder: Path, model: Model, settings: Settings) -> None:
    """Save into a new folder."""
    from mlflow.models import Model as MlflowModel
    from mlflow.pyfunc import add_to_model

    from darwo.registry.model_code import CODE, LOADER, write_code

    stored = msgspec.json.encode(model)
    decode_model(stored)  # JSON has no NaN: fail now rather than when the model is needed.
    (data := folder / DATA).mkdir(parents=True)
    (data / MODEL_FILE).write_bytes(stored)
    reading = settings.model_dump_json(include={"columns", "reading"}, exclude_defaults=True)
    (data / READING_FILE).write_text(reading, "utf-8")
    (data / VERSION_FILE).touch()
    write_code(folder)

    columns = [
        name
        for column in (IMPRESSION_ID, *REQUEST_COLUMNS, *LABELS)
        if (name := settings.columns.get(column.name, column.name))
    ]
    described = MlflowModel(signature=_signature(), metadata={"input_columns": columns})
    add_to_model(described, LOADER, DATA, CODE, "conda.yaml", "python_env.yaml")
    described.save(folder / "MLmodel")


def _signature() -> "ModelSignature":
    """Of the outputs alone, since darwo checks its own input.

    Given an input schema, MLflow drops each column that is spelt otherwise, and either refuses
    integer ids or visits every cell in Python, which takes 30 times as long as scoring.
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    outputs = [
        ColSpec("string", "impression_id"),
        ColSpec("double", "weight"),
        ColSpec("double", "bonus"),
        ColSpec(Array(DataType.string), "slate"),
        ColSpec("double", "kl"),
        ColSpec("boolean", "within_budget"),
        ColSpec("string", "source"),
        ColSpec("string", "arm", required=False),
        ColSpec("string", "model_version"),
        ColSpec("boolean", "degraded"),
    ]
    return ModelSignature(outputs=Schema(list(outputs)))


@dataclass(frozen=True)
class _Scorer:
    decider: "Decider"
    settings: Settings

    def predict(self, frame: Any) -> "pd.DataFrame":
        import pandas as pd

        from darwo.tables.frame import score_frame

        if isinstance(frame, list):  # MLflow's server wraps each value of a record in an array.
            frame = msgspec.to_builtins(frame, enc_hook=lambda array: array.tolist())
        return score_frame(self.decider, pd.DataFrame(frame), self.settings)


def _load_pyfunc(data_path: str) -> _Scorer:
    from darwo.ranking.decider import Decider

    data = Path(data_path)
    model = decode_model((data / MODEL_FILE).read_bytes())
    return _Scorer(
        Decider(model, (data / VERSION_FILE).read_text("utf-8")),
        Settings.model_validate_json((data / READING_FILE).read_bytes()),
    )

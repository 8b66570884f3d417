"""The paper's first stage: LambdaMART scores, turned into probabilities by Platt scaling."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xgboost
from numpy.typing import NDArray
from scipy.special import expit

from darwo.errors import StoreError
from darwo.ranking.model import Floats
from darwo.tables.values import as_text

FORMAT_VERSION = 1
_LARGEST = np.finfo(np.float32).max


class Features(msgspec.Struct, frozen=True):
    numbers: list[str]
    levels: dict[str, list[str]]
    """For each text column, the values that the trees know. Any other counts as missing."""

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.levels]

    def matrix(self, table: pa.Table) -> NDArray[np.float32]:
        values = np.empty((len(table), len(self.names)), np.float32)
        for index, name in enumerate(self.names):
            column = table[name]
            if name in self.levels:
                column = pc.index_in(
                    column, as_text(pa.array(self.levels[name], pa.string())).cast(column.type)
                )
            values[:, index] = column.to_numpy().clip(-_LARGEST, _LARGEST)
        return values


class PurchaseModel(msgspec.Struct, frozen=True):
    """Stored as JSON. ptr = 1 / (1 + exp(-(slope * score + intercept)))."""

    features: Features
    trees: str
    """In XGBoost's own JSON format."""
    slope: float
    intercept: float
    format_version: int = FORMAT_VERSION

    def predict(self, table: pa.Table) -> Floats:
        booster = xgboost.Booster(model_file=bytearray(self.trees, "utf-8"))
        scores = np.asarray(booster.inplace_predict(self.features.matrix(table)), np.float64)
        return np.asarray(expit(self.slope * scores + self.intercept))


def decode_purchase_model(stored: bytes) -> PurchaseModel:
    try:
        fields = msgspec.json.decode(stored, type=dict[str, object])
        if fields.get("format_version") != FORMAT_VERSION:
            raise StoreError(
                f"The purchase model has format {fields.get('format_version')}, and this darwo "
                f"reads {FORMAT_VERSION}. Upgrade darwo."
            )
        return msgspec.convert(fields, PurchaseModel)
    except msgspec.DecodeError as error:
        raise StoreError(f"The purchase model is damaged ({error}). Fit it again.") from None

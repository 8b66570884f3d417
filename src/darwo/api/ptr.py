"""`darwo.ptr`: a purchase model, for a log that has no ptr."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from darwo.project import Folder, Project
from darwo.results import Result
from darwo.tables.sources import PathOrUrl, Source, shown
from darwo.tables.write import write_table, writer_for
from darwo.training.upstream import ptr


@dataclass(frozen=True, repr=False)
class PurchaseModelFit(Result):
    run_id: str
    figures: dict[str, float]
    """On the latest 20% of the log."""

    def describe(self) -> Iterator[str]:
        yield f"The model is in the MLflow run {self.run_id}. On the latest 20% of the log:"
        yield (
            "  AUC {auc:.3f}, MRR {mrr:.3f}, NDCG@6 {ndcg_at_6:.3f}, NDCG@12 {ndcg_at_12:.3f}\n"
            "  it expects a purchase rate of {mean_ptr:.3g}, against {purchase_rate:.3g}"
        ).format(**self.figures)
        yield "Next: darwo ptr predict LOG --out with-ptr.parquet"

    def to_dict(self) -> dict[str, Any]:
        return {"run_id": self.run_id, **self.figures}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self.to_dict()])


@dataclass(frozen=True, repr=False)
class PredictedLog(Result):
    out: str | None
    run_id: str
    log: pa.Table

    def describe(self) -> Iterator[str]:
        rows = (
            f"Wrote {len(self.log):,} rows to {self.out}" if self.out else f"{len(self.log):,} rows"
        )
        yield f"{rows}, with ptr from the MLflow run {self.run_id}"

    def to_dict(self) -> dict[str, Any]:
        return {"out": self.out, "rows": len(self.log), "run_id": self.run_id}

    def to_frame(self) -> pd.DataFrame:
        """The log, with its new `ptr`."""
        return self.log.to_pandas()


def fit(
    log: Source,
    features: str | Sequence[str] = (),
    text_features: str | Sequence[str] = (),
    *,
    outcomes: Source | None = None,
    project: Folder = None,
) -> PurchaseModelFit:
    """Learn `purchased` from the features, and keep the model in MLflow.

    With `position`, it learns from the ads that were shown, and allows for their slots.

    Args:
        log: A DataFrame, file, folder or URL, with `impression_id`, `purchased` and the features.
        features: The columns of numbers to learn from, as a list or between commas.
        text_features: More columns, which hold names rather than numbers.
        outcomes: Orders with `impression_id` and `item_id`, in place of the log's `purchased`.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The model's MLflow run, and its figures on impressions that it never saw.

    Raises:
        InputError: The log is faulty or has too few purchases, or a feature cannot be used.
        StoreError: MLflow failed.
    """
    numbers, texts = _names(features), _names(text_features)
    return PurchaseModelFit(*ptr.fit(Project.open(project), log, numbers, texts, outcomes))


def predict(
    log: Source, *, out: PathOrUrl | None = None, run: str | None = None, project: Folder = None
) -> PredictedLog:
    """Give each row of a log its `ptr` from the purchase model.

    Args:
        log: A DataFrame, file, folder or URL with the model's features.
        out: A file to write the log to, with its new `ptr`. `to_frame` has it either way.
        run: The MLflow run of a fit. Default: the latest.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The log with its new `ptr`, and the run that gave it.

    Raises:
        InputError: The log lacks a feature, or the project has no such purchase model.
        StoreError: MLflow failed, or the stored model is damaged.
    """
    if out is not None:
        writer_for(out)
    run_id, predicted = ptr.predict(Project.open(project), log, run)
    if out is not None:
        write_table(out, predicted)
    return PredictedLog(None if out is None else shown(out), run_id, predicted)


def _names(given: str | Sequence[str]) -> list[str]:
    names = given.split(",") if isinstance(given, str) else given
    return [name.strip() for name in names if name.strip()]

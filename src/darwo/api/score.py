"""`darwo.score`."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from darwo.api.projects import open_project
from darwo.project import Folder
from darwo.registry.models import Registry
from darwo.results import Result
from darwo.tables.findings import counted
from darwo.tables.score import check_target, score_log, sorted_decisions
from darwo.tables.sources import PathOrUrl, Source, shown


@dataclass(frozen=True, repr=False)
class Scores(Result):
    out: str | None
    impressions: int
    model_version: str
    decisions: pa.Table | None = None
    """One row for each impression, unless they went to `out`."""

    def describe(self) -> Iterator[str]:
        what = f"{self.model_version}'s decisions for {counted(self.impressions, 'impression')}"
        yield f"Wrote version {what} to {self.out}" if self.out else f"Version {what}"

    def to_dict(self) -> dict[str, str | int | None]:
        return {name: getattr(self, name) for name in ("out", "impressions", "model_version")}

    def to_frame(self) -> pd.DataFrame:
        """The decisions, or one row that says where they were written."""
        if self.decisions is None:
            return pd.DataFrame([self.to_dict()])
        return self.decisions.to_pandas()


def score(
    log: Source,
    *,
    out: PathOrUrl | None = None,
    model: str | int = "champion",
    scheduler: str | None = None,
    project: Folder = None,
) -> Scores:
    """What /rerank would answer for each impression of a log, in order of id.

    Args:
        log: An impression log: a path or URL, a DataFrame, an Arrow table, or a list of these.
        out: The file or URL to write: .parquet, or .csv, .tsv or .jsonl with or without .gz.
            Default: keep the decisions in memory, for `to_frame`.
        model: The alias or version that decides.
        scheduler: The address of a Dask cluster to work on. Default: threads here.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The number of impressions, the version that decided, and without `out` the decisions.

    Raises:
        InputError: The log has faults, `out` cannot be used, or there is no such version.
        StoreError: MLflow, the disk or the cluster failed. An earlier `out` is unchanged.
    """
    opened = open_project(project)
    if out is not None:
        check_target(log, out)
    registry = Registry(opened)
    version = registry.resolve(model)
    loaded = registry.load(version)
    if out is not None:
        count = score_log(loaded, version, log, out, opened.settings, scheduler)
        return Scores(shown(out), count, version)
    with sorted_decisions(loaded, version, log, opened.settings, scheduler) as (_, tables):
        decisions = pa.concat_tables(tables)
    return Scores(None, len(decisions), version, decisions)

"""A log that is already in memory, read as a file would be."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from darwo.errors import InputError
from darwo.ranking.columns import LOG_COLUMNS, TIMESTAMP
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables.cells import Cells, array_of
from darwo.tables.columns import Wanted
from darwo.tables.findings import Findings
from darwo.tables.grouping import NO_RUNS, impressions_of, in_id_order, runs_of
from darwo.tables.values import is_filled, shown_date_orders, with_date_order

_NAMES = ["The frame"]


def impressions_from_frame(frame: pd.DataFrame | pa.Table, settings: Settings) -> Impressions:
    """In order of impression id. Messages count rows from 0, as `iloc` does."""
    findings = Findings()
    cells = _cells(frame, Wanted(LOG_COLUMNS, settings), findings)
    optional = set(cells.column_names)
    if TIMESTAMP.name in optional and not is_filled(cells[TIMESTAMP.name]):
        optional.remove(TIMESTAMP.name)
    reading = with_date_order(settings.reading, shown_date_orders(cells, [TIMESTAMP]))
    runs = runs_of(cells, optional, reading, findings)
    if runs is NO_RUNS:
        findings.report(_NAMES)
    impressions = impressions_of(runs, findings)
    findings.report(_NAMES)
    order = in_id_order(impressions.impression_id)
    return impressions if (np.diff(order) > 0).all() else impressions.take(order)


def score_frame(
    decider: Decider, frame: pd.DataFrame | pa.Table, settings: Settings
) -> pd.DataFrame:
    """What `darwo score` writes for the same log."""
    decisions = decider.decide_many(impressions_from_frame(frame, settings))
    return decisions.to_table().to_pandas(use_threads=False)


def _cells(frame: Any, wanted: Wanted, findings: Findings) -> Cells:
    if isinstance(frame, pa.Table):
        selection = wanted.select(frame.column_names, findings)
        return selection.cells(frame.column, np.arange(len(frame)))
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A log is a pandas DataFrame or an Arrow table, not {type(frame)}.")
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    selection = wanted.select([str(name) for name in frame.columns], findings)
    return selection.cells(lambda at: array_of(frame.iloc[:, at]), np.arange(len(frame)))

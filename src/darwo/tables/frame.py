"""A log that is already in memory, read as a file would be."""

import numpy as np
import pandas as pd
import pyarrow as pa

from darwo.errors import InputError
from darwo.ranking.columns import ABSENT_IF_BLANK, LOG_COLUMNS, TIMESTAMP
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.settings.schema import Settings
from darwo.tables.columns import Wanted, for_scoring
from darwo.tables.findings import Findings
from darwo.tables.formats import frame_cells
from darwo.tables.grouping import impressions_of, in_id_order
from darwo.tables.positions import settle_zeros
from darwo.tables.runs import runs_of
from darwo.tables.sources import Frame
from darwo.tables.values import filled, shown_date_orders, with_date_order

_NAMES = ["The frame"]


def impressions_from_frame(frame: pd.DataFrame | pa.Table, settings: Settings) -> Impressions:
    """In order of impression id. Messages count rows from 0, as `iloc` does."""
    if not isinstance(frame, pd.DataFrame | pa.Table):
        raise InputError(f"A log is a pandas DataFrame or an Arrow table, not {type(frame)}.")
    findings = Findings()
    cells = frame_cells(Frame(0, _NAMES[0], frame), Wanted(LOG_COLUMNS, settings), findings)
    blank = {column.name for column in ABSENT_IF_BLANK} - filled(cells, ABSENT_IF_BLANK)
    optional = set(cells.column_names) - blank
    reading = with_date_order(settings.reading, shown_date_orders(cells, [TIMESTAMP]))
    runs = runs_of(cells, optional, reading, findings)
    if runs is None:
        raise findings.error(_NAMES)
    impressions = impressions_of(runs, findings)
    settle_zeros(findings)
    findings.report(_NAMES)
    order = in_id_order(impressions.impression_id)
    return impressions if (np.diff(order) > 0).all() else impressions.take(order)


def score_frame(
    decider: Decider, frame: pd.DataFrame | pa.Table, settings: Settings
) -> pd.DataFrame:
    """What `darwo score` writes for the same log."""
    decisions = decider.decide_many(impressions_from_frame(frame, for_scoring(settings)))
    return decisions.to_table().to_pandas(use_threads=False)

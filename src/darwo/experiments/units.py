"""The one table that every form of results becomes: rows of totals, each in a labelled cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from darwo.experiments.codes import Codes, group_codes, is_first, paired_codes
from darwo.experiments.export import Export
from darwo.experiments.metrics import PER_AD, Ratio, first_of
from darwo.ranking.model import Floats

Basis = Literal["users", "rows", "days", "moments", "given"]

TEST = ["experiment", "metric", "versus"]
"""Arms are compared within these. Only summaries fill the last two: `versus` ties a control's
figures to the one arm that they stood beside."""
SEGMENT = ["marketplace", "placement"]
PERIOD = ["day", "cohort"]
LABELS = [*TEST, *SEGMENT, *PERIOD, "arm"]
SCOPES: tuple[list[str], ...] = ([], SEGMENT[:1], SEGMENT)
"""Lifts are given overall, by marketplace, and by placement in a marketplace."""
SAMPLE_SIZES = ("count", "users", "queries")


@dataclass(frozen=True)
class Units:
    export: Export
    cells: pd.DataFrame
    """One row for each combination of LABELS, which are "" where the export has none."""
    rows: pd.DataFrame
    """The export's index, the row's `cell`, the code of its `unit`, and its totals."""
    metrics: Mapping[str, Ratio]
    basis: Basis
    """What varies by chance. A unit is a user, a row or bucket, or a day of the whole test."""

    @cached_property
    def splits_users(self) -> bool:
        """Whether one user may be in several units, which then vary less than users do."""
        if self.basis == "moments":
            # More samples of a metric per ad than of any other can only be ads, and not users.
            most = self.rows["count"].groupby(self.by_row(self.cells["metric"].isin(PER_AD))).max()
            return self.counted == "queries" or bool(most.get(True, 0) > most.get(False, np.inf))
        return self.basis == "days" or (self.basis == "rows" and "hash_bucket" not in self.rows)

    @property
    def rows_per_user(self) -> float:
        """At most, in one cell. Rows that do not say what they are may each be a day."""
        return self.by_cell().max() if self.basis == "rows" and self.splits_users else 1.0

    @property
    def counted(self) -> str:
        """What the sample ratio test counts, such as users or queries."""
        if self.basis == "users":
            return "users"
        if self.summarised:
            name = first_of(self.export.rows.columns, *SAMPLE_SIZES)
        else:
            name = first_of(self.rows.columns, "users", "queries", "impressions")
        if name == "users" and self.cells["day"].nunique() > 1:
            return "daily users"
        return "samples" if self.summarised and name in ("", "count") else name

    @property
    def cell(self) -> Codes:
        return np.asarray(self.rows["cell"])

    @property
    def totals(self) -> list[str]:
        names = dict.fromkeys(name for ratio in self.metrics.values() for name in ratio)
        return [name for name in names if name in self.rows]

    @property
    def traffic(self) -> str:
        """The column that says how large a row is."""
        return first_of(self.totals, "count", "queries", "users", "impressions", "ads_shown")

    @property
    def summarised(self) -> bool:
        return self.basis in ("moments", "given")

    def by_cell(self, values: Any = None) -> Floats:
        """The sum of a value over each cell's rows. Without one, their number."""
        return np.bincount(self.cell, values, len(self.cells)).astype(float)

    def sums(self, names: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.by_cell(self.rows[name]) for name in names})

    def by_row(self, values: Any) -> pd.Series:
        """A value of each cell, for each of its rows."""
        return pd.Series(np.asarray(values)[self.cell], self.rows.index)

    def groups(self, labels: Sequence[str], with_unit: bool = False) -> Codes:
        """A code for each row, equal where these labels are."""
        codes = self.by_row(group_codes(self.cells, labels)).to_numpy()
        return paired_codes(self.rows["unit"].to_numpy(), codes) if with_unit else codes

    def within(self, scope: list[str]) -> pd.DataFrame:
        """The cells that a scope's lifts rest on. A summary's own subtotals go before its parts."""
        cells = self.cells[self.cells[scope[-1]] != ""] if scope else self.cells
        if not self.summarised:
            return cells
        detail = (cells[SEGMENT[len(scope) :]] != "").sum(axis=1)
        return cells[detail == detail.groupby(group_codes(cells, TEST + scope)).transform("min")]

    def refuse(self, faulty_cells: pd.Series, message: str) -> None:
        if faulty_cells.any():
            self.export.refuse(self.by_row(faulty_cells), message)

    def refuse_repeats(self, labels: Sequence[str], message: str) -> None:
        """Each row, or each user's, must differ from the others in these labels."""
        repeats = ~is_first(self.groups(labels, with_unit=self.basis == "users"))
        self.export.refuse(pd.Series(repeats, self.rows.index), message)

    def only(self, kept_rows: pd.Series) -> Self:
        return self if kept_rows.all() else replace(self, rows=self.rows[kept_rows]).relabelled()

    def set_aside(self, rows: pd.Series) -> Self:
        """With these rows in a cell that is compared with none, which copies no totals."""
        nowhere = self.cells[:1].assign(versus="(set aside)", arm="", control="")
        cells = pd.concat([self.cells, nowhere], ignore_index=True)
        cell = np.where(rows, np.int32(len(self.cells)), self.cell)
        return replace(self, cells=cells, rows=with_columns(self.rows, cell=cell))

    def relabelled(self, **labels: Any) -> Self:
        """With new values for each cell. Cells that become alike merge, and empty ones go."""
        cells = self.cells.assign(**labels)[self.by_cell() > 0]
        codes = np.zeros(len(self.cells), np.int32)
        codes[cells.index] = group_codes(cells, LABELS)
        rows = with_columns(self.rows, cell=codes[self.cell])
        return replace(self, cells=cells.groupby(codes[cells.index]).first(), rows=rows)


def with_columns(rows: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """`assign`, without copying the other columns."""
    rows = rows.copy(deep=False)
    for name, values in columns.items():
        rows[name] = values
    return rows

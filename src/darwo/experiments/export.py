"""A platform's export as it was read, before its form is known."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from darwo.errors import InputError
from darwo.experiments.columns import result_columns
from darwo.settings.schema import Settings
from darwo.tables.read import place, read_table
from darwo.tables.sources import Source


@dataclass(frozen=True)
class Export:
    rows: pd.DataFrame
    place: Callable[[int], str] = "row {}".format
    """Where the user finds the row with this index."""
    notes: list[str] = field(default_factory=list)

    def refuse(self, faulty: pd.Series, message: str) -> None:
        """Stop at the first faulty row, if there is one."""
        if faulty.any():
            rows = faulty.index[faulty].unique()
            others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            raise InputError(f"{self.place(rows.min())}{others}: {message}")


def read_export(source: Source, settings: Settings, thresholds: Collection[str] = ()) -> Export:
    table = read_table(source, result_columns(thresholds), settings)
    rows = table.to_pandas()
    for flag, total in (("clicked", "clicks"), ("purchased", "purchases")):
        if flag in rows and total not in rows:
            rows[total] = rows[flag]
    return Export(rows, partial(place, table))

"""`darwo.check`."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from darwo.api.projects import open_project
from darwo.evaluation.outliers import find_outliers, stakes
from darwo.project import Folder
from darwo.ranking.impressions import Impressions
from darwo.results import Result
from darwo.tables.columns import likely_heading
from darwo.tables.findings import Finding, counted, quoted
from darwo.tables.log import open_log
from darwo.tables.marketplaces import price_levels
from darwo.tables.sources import Source, members, shown

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class LogCheck(Result):
    next_step: str
    impressions: int
    rows: int
    files: int
    optional_columns: list[str]
    ignored_columns: list[str]
    faults: list[Finding]
    """What stands against training. Each gives a count, example rows and a remedy."""
    notes: list[Finding]

    @property
    def ok(self) -> bool:
        return not self.faults

    def describe(self) -> Iterator[str]:
        read = f"Read {counted(self.rows, 'row')} of {counted(self.files, 'file')}"
        yield read + (
            f", with {counted(self.impressions, 'impression')}." if self.impressions else "."
        )
        yield f"Optional columns: {', '.join(self.optional_columns) or 'none'}."
        if self.ignored_columns:
            listed = quoted(self.ignored_columns)
            yield f"Ignored: {listed}. To use one, map it under columns in darwo.toml."
            yield from self._likely_columns()
        yield from (f"Note: {note}" for note in self.notes)
        yield from (f"Fault: {fault}" for fault in self.faults)
        if self.faults:
            yield f"Found {counted(len(self.faults), 'fault')}."
        else:
            yield f"No faults. Next: {self.next_step}"

    def _likely_columns(self) -> Iterator[str]:
        """Without them darwo goes on, but on an assumed ranking or with one goal for all."""
        for name in ("timestamp", "marketplace", "placement", "position", "purchased"):
            heading = likely_heading(name, self.ignored_columns)
            if heading and name not in self.optional_columns:
                yield f'    Perhaps: columns.{name} = "{heading}"'

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each fault and note."""
        import pandas as pd

        found = [("fault", str(one)) for one in self.faults] + [
            ("note", str(one)) for one in self.notes
        ]
        return pd.DataFrame(found, columns=["kind", "finding"])


def check(
    log: Source,
    *,
    outcomes: Source | None = None,
    scheduler: str | None = None,
    project: Folder = None,
) -> LogCheck:
    """List all of a log's faults, with counts and example rows.

    Args:
        log: An impression log: a DataFrame, a file, a folder or a URL, or a list of them.
        outcomes: Orders with `impression_id` and `item_id`, to check against the log.
        scheduler: The address of a Dask cluster to read the log on.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        What was read, the faults and the notes. Faults raise nothing: see `ok`.

    Raises:
        InputError: The log cannot be opened, or a setting is faulty.
    """
    settings = open_project(project).settings
    with open_log(log, settings, scheduler, outcomes) as opened:
        parts = list(opened.scan(partial(_summary, settings.currency_rates), "Checking the log"))
    opened.findings.update(opened.check_for_training(parts, settings))
    faults, notes = opened.findings.listed(opened.names)
    if parts and not faults:
        _, named = find_outliers(pa.concat_tables(parts))
        notes += [Finding(note.removesuffix("."), "", None, 0, [], []) for note in named]
    return LogCheck(
        next_step=_next_step(log, outcomes),
        impressions=opened.impressions,
        rows=opened.rows,
        files=len(opened.names),
        optional_columns=list(opened.optional_columns),
        ignored_columns=list(opened.findings.ignored),
        faults=faults,
        notes=notes,
    )


def _next_step(log: Source, outcomes: Source | None) -> str:
    logs, orders = members(log), [] if outcomes is None else members(outcomes)
    if len(orders) > 1 or not all(isinstance(one, str | PathLike) for one in (*logs, *orders)):
        return f"darwo.compare(log{', outcomes=outcomes' * bool(orders)})"
    option = ["--outcomes", shown(orders[0])] if orders else []
    return shlex.join(["darwo", "compare", *map(shown, logs), *option])


def _summary(currency_rates: dict[str, float], part: Impressions) -> pa.Table:
    return pa.table({**stakes(part, currency_rates), "price": price_levels(part)["price"]})

"""`darwo.simulate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from darwo import progress
from darwo.errors import InputError
from darwo.project import Folder, Project
from darwo.results import Result
from darwo.settings.todays_ranking import assumed_ranking
from darwo.simulation import traffic
from darwo.simulation.scenarios import Scenario
from darwo.tables.sources import PathOrUrl, shown
from darwo.tables.write import write_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class SimulatedLog(Result):
    out: str | None
    impressions: int
    rows: int
    market: str
    seed: int
    log: pa.Table | None
    """The rows, unless they went to `out`."""

    def describe(self) -> Iterator[str]:
        what = f"{self.impressions:,} impressions ({self.rows:,} rows) of the {self.market} market"
        yield f"Wrote {what} to {self.out}" if self.out else what

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "log"}

    def to_frame(self) -> "pd.DataFrame":
        """The log, or one row that says where it was written."""
        return (
            pa.Table.from_pylist([self.to_dict()]) if self.log is None else self.log
        ).to_pandas()


def simulate(
    impressions: int = 20_000,
    *,
    out: PathOrUrl | None = None,
    seed: int = 0,
    market: str = "general",
    ptr_error: str = "none",
    shift: str = "none",
    features: bool = False,
    explore: bool = False,
    project: Folder = None,
) -> SimulatedLog:
    """Simulate an impression log, ranked as the project's settings say today's ranker does.

    Args:
        impressions: How many.
        out: The file to write. Default: keep the log in memory, for `to_frame`.
        seed: Each seed gives other shoppers in the same market.
        market: "general", "commodity", "long-tail" or "high-rates".
        ptr_error: How purchases differ from ptr: "adverse", "overconfident" or "price-blind".
        shift: A change in the market: "dearer", "sale", "bidding-up" or "weak-bids".
        features: Add feature columns for `darwo.ptr.fit`.
        explore: Give shuffled slates and their clicks instead, for `darwo.slots`.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The log, or where it was written.

    Raises:
        InputError: A name is unknown, or the options do not go together.
    """
    today = assumed_ranking(Project.open(project).settings)
    if impressions < 1 or seed < 0:
        raise InputError("impressions must be 1 or more, and seed 0 or more.")
    if explore and (features or {ptr_error, shift} != {"none"}):
        raise InputError("An exploration log has no features, ptr error or shift. Drop --explore.")
    scenario, rows = Scenario(today, ptr_error, shift), 0
    chunks = (
        traffic.simulate_exploration(impressions, today.placement.slot_weights, seed, market)
        if explore
        else traffic.simulate(impressions, seed, market, features=features, scenario=scenario)
    )

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        with progress.step("Simulating", impressions) as advance:
            for chunk in chunks:
                rows += len(chunk)
                yield chunk
                advance(pc.count_distinct(chunk["impression_id"]).as_py())

    if out is None:
        log = pa.concat_tables(counted())
        return SimulatedLog(None, impressions, rows, market, seed, log)
    write_table(out, counted())
    return SimulatedLog(shown(out), impressions, rows, market, seed, None)

"""`darwo.steer`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd
from rich.console import RenderableType

from darwo.api.projects import open_project
from darwo.evaluation.wording import MOST_SEGMENTS_SHOWN
from darwo.project import Folder
from darwo.ranking.measures import PURCHASES, Measure
from darwo.results import Result, table
from darwo.tables.sources import Source
from darwo.tables.window import Since
from darwo.training.steering import steer as steering


@dataclass(frozen=True, repr=False)
class Steering(steering.Steered, Result):
    """What one step of steering did, or why it did nothing."""

    @property
    def changed(self) -> bool:
        """Whether it made a new champion."""
        return self.status == "steered"

    @property
    def refused(self) -> bool:
        """Whether the data or the champion kept it from telling if prices need to move."""
        return self.status in ("thin", "stale", "faulty", "no_prices")

    def describe(self) -> Iterator[RenderableType]:
        if self.reason:
            yield f"Nothing changed: version {self.champion} is the champion. {self.reason}"
            return
        yield (
            f"Version {self.champion} is the champion: version {self.previous} with {self._news}."
            if self.changed
            else f"Version {self.champion} stays the champion: its prices need no change."
        )
        yield f"This step counted {self.impressions:,} new impressions, up to {self.through}."
        if self.purchases_seen:
            yield f"The correction to ptr now rests on {self.purchases_seen:,} purchases."
        yield "\nExpected change against today's ranking:\n"
        yield table(["", "Goal", "So far", "Old prices", "New prices"], self._rows())
        yield "\nSo far: on all that this model has served. Prices: on the latest traffic."
        yield "New prices aim past the goal to repay a shortfall, or under it to spend a surplus."
        if bounded := [one.name for one in self.segments if one.bounded]:
            where = f" in {', '.join(bounded)}" if len(self.segments) > 1 else ""
            yield f"Prices{where} moved as far as one step allows. The next step moves them on."
        yield from self.notes

    @property
    def _news(self) -> str:
        return (
            "new prices" if any(one.moved for one in self.segments) else "a new correction to ptr"
        )

    def _rows(self) -> Iterator[list[str]]:
        goal = self.model.goal
        aims = {measure: f"{-loss:+z.2f}%" for measure, loss in goal.guards}
        # A stray request with no choice of ads, as from a health check, would be a row of zeros.
        segments = [one for one in self.segments if one.placement is not None or _differs(one)]
        segments = segments[:MOST_SEGMENTS_SHOWN] if len(segments) > 1 else []
        for measure, aim in (aims | {goal.objective: "most"}).items():
            yield [measure.label, aim, *_cells(self, measure)]
            for one in segments if measure == PURCHASES else []:
                yield [f"  {one.name}", "", *_cells(one, measure)]

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "model"}
        return dict(msgspec.to_builtins({"changed": self.changed, **fields}))

    def to_frame(self) -> pd.DataFrame:
        """A row for each segment: its prices, and its lifts so far, before and after the step."""
        return pd.json_normalize(msgspec.to_builtins(self.segments), sep="_")


def _differs(row: steering.SteeredSegment) -> bool:
    return any(any(lifts.values()) for lifts in (row.cumulative, row.before, row.after))


def _cells(row: steering.Steered | steering.SteeredSegment, measure: Measure) -> list[str]:
    return [f"{lifts[measure.name]:+z.2f}%" for lifts in (row.cumulative, row.before, row.after)]


def steer(
    log: Source,
    *,
    outcomes: Source | None = None,
    since: str | Since | None = None,
    scheduler: str | None = None,
    project: Folder = None,
) -> Steering:
    """Move the champion's prices so that its goal holds over all that it has served.

    The steered model is a new version, and the champion. Each impression counts once, however
    often it is given. With purchases, the correction to ptr is refreshed as well.

    Args:
        log: Served traffic with `timestamp`, `position` and `model_version`, such as the decision
            log: a DataFrame, a file, a folder or a URL, or a list of them.
        outcomes: Orders with `impression_id` and `item_id`, in place of the log's `purchased`.
        since: Read only the log's end, as in "3d", or from a date on. Default: from the day before
            the last step's, and for a first step, 7 days.
        scheduler: The address of a Dask cluster to read the log on.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The champion, and each segment's lifts so far and at the old and new prices. On thin, stale
        or implausible data nothing changes: `refused` is true, and `reason` says why.

    Raises:
        InputError: The log cannot be read, or there is no champion.
        StoreError: MLflow failed. The champion is then as it was.
    """
    return Steering(**vars(steering.steer(open_project(project), log, outcomes, since, scheduler)))

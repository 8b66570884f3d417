"""`darwo.compare`."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from darwo import progress
from darwo.api.projects import open_project
from darwo.api.today import describe_kept, describe_today
from darwo.errors import DarwoError
from darwo.evaluation.evidence import FEWEST_PURCHASES
from darwo.evaluation.judging import FEWEST_IN_SEGMENT
from darwo.evaluation.lifts import lift_rows
from darwo.evaluation.wording import changes_table, segments_shown, with_margin
from darwo.project import Folder, Project
from darwo.ranking.measures import MEASURES, Objective
from darwo.ranking.model import Model
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.tracking import Tracking
from darwo.report import charts, wording
from darwo.report.comparison import Backtest, Champion
from darwo.report.pages import log_name, page_path, write_page
from darwo.report.report import Report, build_report
from darwo.report.shipping import Shipping
from darwo.report.tracking import track_comparison
from darwo.report.verdict import headroom
from darwo.results import Result
from darwo.settings.file import overridden
from darwo.tables.sources import Source
from darwo.training.dataset import load_dataset
from darwo.training.policies import load_policies
from darwo.training.train import kept_settings, models_in_service

_log = logging.getLogger("darwo")


@dataclass(frozen=True, repr=False)
class PolicyComparison(Report, Result):
    """What each policy would earn and cost on a log's later impressions, and which to ship."""

    report: str
    """The path of the HTML report."""
    run_id: str | None
    """Of the MLflow run. None if MLflow failed."""
    kept_from_champion: dict[str, Any]

    def describe(self) -> Iterator[RenderableType]:
        verdict, featured = self.verdict, self.featured_result
        yield Text(verdict.headline, "bold")
        yield from verdict.details
        if verdict.command:
            yield f"\n  {verdict.command}"
        yield f"\nThe goal: {wording.goal_in_words(self.goal)}."
        yield from describe_kept(self.kept_from_champion)
        yield from describe_today(self.today)
        yield "\nAgainst it, with 95% intervals:\n"
        yield self._policies()
        yield from (why for why in self.out_of_reach.values() if why not in verdict.details)
        reach = headroom(self.policies, self.featured)
        yield f"\n{reach}\n" if reach else ""
        segments, hidden = segments_shown(featured)
        if segments:
            yield changes_table(f"{featured.policy}, in", ((one.name, one) for one in segments))
            yield from (*hidden, "")
        choices = self.objectives
        yield changes_table(f"{choices[0].policy}, for the", ((one.name, one) for one in choices))
        yield f"\n{self.basis}"
        if self.calibration:
            yield from (one.in_words() for one in self.calibration.errors)
        yield from self.cautions + self.notes
        yield f"\nThe full report is {self.report}"

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(vars(self)))

    def to_frame(self) -> pd.DataFrame:
        """A row for each policy and for the champion, with its lifts over all segments."""
        labels = ["segment", "placement", "marketplace"]
        return pd.DataFrame(
            {"policy": result.name, **next(lift_rows(result)), "gate": result.gate}
            for result in self.rows
        ).drop(columns=labels)

    def _policies(self) -> RenderableType:
        drawn = changes_table("Policy", ())
        drawn.add_column("Gate", no_wrap=True)
        for result in self.rows:
            cells = (with_margin(result.of(measure)) for measure in MEASURES)
            style = "bold" if result.name == self.verdict.policy else None
            drawn.add_row(result.name, *cells, result.gate, style=style)
        return drawn


def compare(
    log: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    maximize: Objective | None = None,
    max_purchase_loss: float | None = None,
    max_revenue_loss: float | None = None,
    max_gmv_loss: float | Literal["unset"] | None = None,
    kl_budget: float | Literal["unset"] | None = None,
    quality_thresholds: Mapping[str, float] | None = None,
    outcomes: Source | None = None,
    since: str | None = None,
    scheduler: str | None = None,
    project: Folder = None,
) -> PolicyComparison:
    """Fit every policy on a log, judge each on the latest part, and say which to ship.

    It writes an HTML report, which it also logs to MLflow, and registers nothing. As in
    `darwo.train`, an option left at None is taken from darwo.toml, else from the champion, else
    its default.

    Args:
        log: An impression log: a DataFrame, a file, a folder or a URL, or a list of them.
        out: The report's file. Default: report.html in the project.
        maximize: "ad_revenue", the default, or "total_revenue".
        max_purchase_loss: The percentage of purchases that may be given up. Default: 0.
        max_revenue_loss: The same of total revenue. Default: 0.
        max_gmv_loss: The same of GMV. Default: no guard, which "unset" restores.
        kl_budget: The most KL that a slate may have. Default, and "unset": from the log.
        quality_thresholds: The quality filter, by marketplace or under "quality" for all.
        outcomes: Orders with `impression_id` and `item_id`, in place of the log's `purchased`.
        since: Use only the log's end, as in "28d", or from a date on.
        scheduler: The address of a Dask cluster to read the log on.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The verdict, the lifts of each policy and of the champion, and all that the report shows.
        If MLflow fails, a warning is logged, and there is no champion's row or `run_id`.

    Raises:
        InputError: The log or a setting is faulty, or `out` cannot be a report.
        StoreError: The report could not be written.
    """
    goal = {
        "maximize": maximize,
        "max_purchase_loss": max_purchase_loss,
        "max_revenue_loss": max_revenue_loss,
        "max_gmv_loss": max_gmv_loss,
        "kl_budget": kl_budget,
        "quality_thresholds": quality_thresholds,
    }
    opened = open_project(project, **goal)
    page = page_path(opened, out, "report.html")
    champion, serving = _in_service(opened)
    kept = kept_settings(champion.model if champion else None, opened.settings)
    kept.pop("policy", None)
    settings, tracking = overridden(opened.settings, **kept), Tracking(opened)
    dataset = load_dataset(
        log,
        settings,
        scheduler,
        outcomes=outcomes,
        since=since,
        serving=serving,
        tracking=tracking,
    )
    reading = {"outcomes": outcomes, "since": since, "scheduler": scheduler, "project": project}
    load_policies()
    with tracking.opening():
        report = build_report(Backtest(dataset, settings, champion), Shipping(log, goal | reading))
    with progress.step("Writing the report"):
        write_page(
            page,
            "comparison.html",
            report=report,
            log_name=log_name(log),
            today=describe_today(report.today),
            fewest_impressions=FEWEST_IN_SEGMENT,
            fewest_purchases=FEWEST_PURCHASES,
            charts=charts,
        )
        try:
            run_id = track_comparison(tracking, report, page)
        except DarwoError as error:
            _log.warning("The report was not logged. %s", error)
            run_id = None
    return PolicyComparison(
        **vars(report), report=str(page), run_id=run_id, kept_from_champion=kept
    )


def _in_service(project: Project) -> tuple[Champion | None, Model | None]:
    try:
        registry = Registry(project)
        champion, serving = models_in_service(registry)
        return Champion(registry.resolve(CHAMPION), champion) if champion else None, serving
    except DarwoError as error:
        _log.warning("The policies were not compared with the champion. %s", error)
        return None, None

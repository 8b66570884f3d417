"""`darwo.evaluate`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
from rich.console import RenderableType

from darwo import progress
from darwo.api.projects import open_project
from darwo.errors import InputError
from darwo.evaluation import wording
from darwo.evaluation.gate import MIN_IMPRESSIONS
from darwo.evaluation.judging import if_adverse
from darwo.evaluation.lifts import Change, Evaluation, lift_rows
from darwo.evaluation.monitoring import Monitored, monitor
from darwo.project import Folder
from darwo.ranking.model import Model
from darwo.registry.corrections import load_evidence
from darwo.registry.lineage import line_of
from darwo.registry.models import CHAMPION, Registry
from darwo.report.monitoring import track_monitoring, write_monitoring
from darwo.report.pages import log_name, page_path
from darwo.results import Result
from darwo.tables.log import open_log
from darwo.tables.sources import Source, shown
from darwo.tables.window import Since
from darwo.training.steering.evidence_history import best_known
from darwo.training.steering.steer import has_prices
from darwo.training.steering.traffic import Traffic, served_by

_MOST_DAYS_SHOWN = 14
_MOST_MISSES_SHOWN = 6
_STRESSED_IMPRESSIONS = 10_000
_NOT_RERANKED = (
    "Most slates that this version served are not those of /rerank, as when you serve /weight. "
    "So the goal is checked on what was served, and not on what it would decide."
)


@dataclass(frozen=True, repr=False)
class Monitoring(Monitored, Result):
    """How a version does on a log against today's ranking, and whether it keeps its goal."""

    version: str
    model: Model
    """With the correction to ptr that the figures rest on."""
    is_champion: bool
    impressions: int
    if_adverse: Change | None
    """Where ptr is taken on trust: the result if higher ad rates sold less than it says."""
    notes: list[str]
    report: Path
    run_id: str = ""

    @property
    def misses_goal(self) -> bool:
        return bool(self.misses)

    @property
    def headline(self) -> str:
        if self.evaluation.impressions < MIN_IMPRESSIONS:
            return (
                f"Too few impressions to judge version {self.version}: it takes {MIN_IMPRESSIONS}."
            )
        if self.misses:
            return f"Version {self.version} clearly misses its goal."
        return f"Version {self.version} shows no clear miss of its goal."

    @property
    def findings(self) -> list[str]:
        """The first few misses, and what to do."""
        if not self.misses:
            return []
        more = len(self.misses) - _MOST_MISSES_SHOWN
        remedy = (
            "If the market has moved, run `darwo steer`. If a step or a promotion caused this, "
            "run `darwo rollback`."
            if self.is_champion and has_prices(self.model) and self.is_reranked
            else "Train again on recent traffic."
        )
        return [*self.misses[:_MOST_MISSES_SHOWN], *[f"And {more} more."] * (more > 0), remedy]

    @property
    def basis(self) -> str:
        return " ".join(wording.basis(self.model.correction, self.if_adverse))

    def describe(self) -> Iterator[RenderableType]:
        yield self.headline
        yield from self.findings
        yield (
            f"\nVersion {self.version} against today's ranking, on {self.impressions:,} "
            "impressions, with 95% intervals:\n"
        )
        rows: list[tuple[str, Change]] = [("It would decide", self.evaluation)]
        segments, where_all_are = wording.segments_shown(self.evaluation)
        rows += [(f"  {one.name}", one) for one in segments]
        if len(self.days) > 1:
            rows += [(f"  {day.date}", day.decided) for day in self.days[-_MOST_DAYS_SHOWN:]]
        if self.served:
            rows.append(("What was served", self.served))
        yield wording.changes_table("", rows)
        yield from where_all_are
        yield ""
        yield from self.notes
        yield self.basis
        yield f"The report is {self.report}."

    def to_dict(self) -> dict[str, Any]:
        correction = self.model.correction
        fields = {name: value for name, value in vars(self).items() if name != "model"} | {
            "report": str(self.report),
            "misses_goal": self.misses_goal,
            "policy": self.model.policy,
            "goal": self.model.goal,
            "purchases_seen": correction.purchases if correction else None,
        }
        return dict(msgspec.to_builtins(fields))

    def to_frame(self) -> pd.DataFrame:
        """The lifts of the `decided` slates and the `served` ones, by segment and by `day`.

        Rows for the whole window have no day.
        """
        parts = [("decided", None, self.evaluation), ("served", None, self.served)]
        for day in self.days:
            lifts, segments = msgspec.structs.asdict(day.decided), tuple(day.segments)
            daily = Evaluation(**lifts, impressions=day.impressions, segments=segments)
            parts.append(("decided", day.date, daily))  # type: ignore[arg-type]
        return pd.DataFrame(
            {"slates": slates, "day": day, **row}
            for slates, day, evaluation in parts
            if evaluation
            for row in lift_rows(evaluation)
        )


def evaluate(
    log: Source,
    *,
    model: str | int = CHAMPION,
    outcomes: Source | None = None,
    since: str | Since | None = None,
    out: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    project: Folder = None,
) -> Monitoring:
    """Judge a version on a log, by segment and by day, and write an HTML report.

    It judges the slates that the version would decide, and those that its line really served. The
    log's purchases correct ptr if they contradict those that the version knows, or are more.

    Args:
        log: An impression log: a DataFrame, a file, a folder or a URL, or a list of them.
        model: A version or an alias. Default: the champion.
        outcomes: Orders with `impression_id` and `item_id`, in place of the log's `purchased`.
        since: Use only the log's end, as in "7d", or from a date on.
        out: The report. Default: evaluation.html in the project. MLflow gets a copy.
        scheduler: The address of a Dask cluster to read the log on.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The lifts. `misses_goal` is true if the version clearly misses its goal overall, in a
        segment, on the last day or as it was served, and `misses` says where.

    Raises:
        InputError: The log is faulty, or there is no such version.
        StoreError: MLflow failed.
    """
    opened = open_project(project)
    settings, registry = opened.settings, Registry(opened)
    path, version = page_path(opened, out, "evaluation.html"), registry.resolve(model)
    judged, line = registry.load(version), line_of(registry, version)
    with open_log(log, settings, scheduler, outcomes, since) as opened_log:
        traffic = Traffic.read(opened_log, judged, line)
    sample = traffic.sample
    if judged.quality_thresholds and sample.quality is None:
        raise InputError(
            f"Version {version} has a quality filter, but the log has no quality column. Add it, "
            "or name it as columns.quality in darwo.toml."
        )

    with progress.step("Judging"):
        valuer, evidence = judged, load_evidence(registry.tracking, judged.correction)
        notes: list[str] = []
        if settings.correct_ptr:
            valuer, evidence, notes = best_known(judged, evidence, traffic)
        served = served_by(sample, line), served_by(sample, [version])
        found = monitor(judged, valuer, evidence, sample, *served, settings)
        if not found.is_reranked:
            notes.append(_NOT_RERANKED)
        stressed = sample.thinned(_STRESSED_IMPRESSIONS)
        result = Monitoring(
            **vars(found),
            version=version,
            model=valuer,
            is_champion=registry.aliases().get(CHAMPION) == version,
            impressions=len(traffic.times),
            if_adverse=None if valuer.correction else if_adverse(judged, stressed),
            notes=[*traffic.notes, *notes],
            report=path,
        )
    with progress.step("Writing the report"):
        said = ("headline", "findings", "basis", "notes", "impressions")
        context = {name: getattr(result, name) for name in said}
        write_monitoring(
            path, found, judged.goal, model_version=version, log_name=log_name(log), **context
        )
        params = {"version": version, "log": shown(log), "since": since}
        tags = {"mlflow.note.content": result.headline}
        with registry.tracking.run(f"evaluate v{version}", params=params, tags=tags) as run:
            track_monitoring(run, found, path)
    return replace(result, run_id=run.id)

"""Comparing policies for a project: the page is written, and kept in MLflow too."""

import logging
from collections.abc import Callable
from pathlib import Path

from darwo import progress
from darwo.errors import DarwoError, InputError
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.tracking import Tracking
from darwo.report.comparison import Backtest
from darwo.report.page import MARK, render
from darwo.report.report import Report, build_report
from darwo.settings.schema import Settings
from darwo.tables.sources import shown
from darwo.tables.write import replacing
from darwo.training.dataset import load_dataset
from darwo.training.train import with_champions_filter

_log = logging.getLogger("darwo")


def page_path(project: Project, out: Path | None) -> Path:
    """Only a file that was named, or an earlier report, may be replaced."""
    path = out or project.root / "report.html"
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"The report is a web page, and {path} cannot be one. End it in .html.")
    if out is None and path.exists() and MARK.encode() not in path.read_bytes():
        raise InputError(f"{path} exists, and darwo did not write it. Name a file with --out.")
    return path


def compare_log(
    project: Project, source: str, scheduler: str | None, page: Path, command: Callable[[str], str]
) -> tuple[Report, str | None]:
    """The report, and its MLflow run. The page is written even when MLflow is down."""
    champion, settings = _champion_and_settings(project)
    dataset = load_dataset(source, settings, scheduler)
    report = build_report(Backtest(dataset, settings, champion), command)
    with progress.step("Writing the report"):
        with replacing(page) as file:
            file.write(render(report, Path(shown(source)).name).encode(errors="replace"))
        try:
            return report, _track(project, report, page)
        except DarwoError as error:
            _log.warning("The report was not logged. %s", error)
            return report, None


def _champion_and_settings(project: Project) -> tuple[Model | None, Settings]:
    """The settings are those that `train` would use."""
    try:
        registry = Registry(project)
        version = registry.aliases().get(CHAMPION)
        champion = registry.load(version) if version else None
        return champion, with_champions_filter(registry, project.settings)
    except DarwoError as error:
        _log.warning("The policies were not compared with the champion. %s", error)
        return None, project.settings


def _track(project: Project, report: Report, page: Path) -> str:
    params = {
        "fingerprint": report.log.fingerprint,
        "impressions": report.log.impressions,
        "kl_budget": report.kl_budget,
        "max_purchase_loss": report.goal.max_purchase_loss,
        "max_revenue_loss": report.goal.max_revenue_loss,
        "recommended": report.verdict.policy,
    }
    metrics = {
        f"{result.policy}.{name}_lift": getattr(result, name).value
        for result in report.policies
        for name in ("ad_revenue", "purchases", "total_revenue")
    }
    tags = {"mlflow.note.content": report.verdict.headline}
    with Tracking(project).run("compare", params=params, tags=tags) as run:
        run.log(metrics=metrics)
        run.log_file(page)
    return run.id

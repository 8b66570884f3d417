"""What a comparison shows in MLflow."""

from pathlib import Path

from msgspec.structs import asdict

from darwo.registry.tracking import Tracking
from darwo.report.report import Report
from darwo.training.runs import lift_metrics, log_results


def track_comparison(tracking: Tracking, report: Report, page: Path) -> str:
    """The id of a new run, which holds the page too. Unnamed lifts are the featured policy's."""
    params = {
        "fingerprint": report.log.fingerprint,
        "impressions": report.log.impressions,
        "purchases_seen": report.purchases_seen or 0,
        "kl_budget": report.kl_budget,
        **asdict(report.goal),
        "recommended": report.verdict.policy,
        "featured": report.featured,
        "champion": report.champion.version if report.champion else None,
    }
    metrics: dict[str, float] = {}
    for result in report.rows:
        metrics |= lift_metrics(result, f"{result.name}.")
    for choice in report.objectives:
        metrics |= lift_metrics(choice, f"most_{choice.maximize}.")
    tags = {"mlflow.note.content": report.verdict.headline}
    with tracking.run("compare", params=params, tags=tags) as run:
        run.log(metrics=metrics)
        log_results(run, report.featured_result, {}, {})
        run.log_file(page)
    return run.id

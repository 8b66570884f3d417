"""A/B results from a platform's export, or from outcomes and the service's decision log."""

from pathlib import Path

from darwo import progress
from darwo.experiments.decisions import is_outcomes, with_decisions
from darwo.experiments.export import Export, read_export
from darwo.project import Project
from darwo.registry.study import Study
from darwo.tables.sources import Source


def read_results(
    source: Source,
    project: Project,
    decisions: Path | None = None,
    experiment: str | None = None,
    study: Study | None = None,
) -> Export:
    export = read_export(source, project.settings, study.plan.bounds if study else ())
    if decisions is None and not is_outcomes(export):
        return export
    with progress.step("Joining the decision log"):
        prefix = f"{study.name}/" if study else ""
        return with_decisions(export, project, decisions, experiment, prefix)

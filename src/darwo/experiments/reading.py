"""A/B results from a platform's export, or from outcomes and the service's decision log."""

from darwo import progress
from darwo.experiments.columns import CONVERTED, result_columns
from darwo.experiments.decisions import with_decisions
from darwo.experiments.export import Export, export_of, read_export
from darwo.experiments.metrics import MONEY, OUTCOMES
from darwo.project import Project
from darwo.registry.study import Study
from darwo.settings.schema import Settings
from darwo.tables.cells import with_column
from darwo.tables.orders import plain_ids, read_orders
from darwo.tables.read import columns_in, read_table
from darwo.tables.sources import Source

_BY_ITEM = {"impression_id", "item_id"}
_MONEY = (*MONEY, CONVERTED)
_RESULTS = (*OUTCOMES, CONVERTED, "clicked", "purchased")


def read_results(
    source: Source,
    project: Project,
    decisions: Source | None = None,
    experiment: str | None = None,
    study: Study | None = None,
) -> Export:
    settings, thresholds = project.settings, study.plan.bounds if study else ()
    found = columns_in(source, result_columns(thresholds), settings)
    if decisions is None and not _are_outcomes(found):
        return read_export(source, settings, thresholds)
    outcomes = _read_outcomes(source, settings, found)
    with progress.step("Joining the decision log"):
        prefix = f"{study.name}/" if study else ""
        return with_decisions(outcomes, project, decisions, experiment, prefix)


def _are_outcomes(columns: set[str]) -> bool:
    """A table of orders may have a `variant` of the product, which is no arm."""
    has_results = not columns.isdisjoint(_RESULTS)
    if columns & {"arm", "bucket"}:
        return columns >= _BY_ITEM and not has_results
    return "impression_id" in columns or ("unit_id" in columns and has_results)


def _read_outcomes(source: Source, settings: Settings, found: set[str]) -> Export:
    """Only what the decision log cannot tell is read, so no other column can be faulty."""
    columns = {column.name: column for column in result_columns(())}
    if found >= _BY_ITEM:
        table = read_orders(source, settings, [columns[name] for name in (*_MONEY, "currency")])
        return export_of(table, settings)
    key = "impression_id" if "impression_id" in found else "unit_id"
    wanted = [columns[name] for name in (key, "currency", *_RESULTS)]
    table = read_table(source, wanted, settings, unremarked=settings.columns)
    if key == "impression_id":
        table = with_column(table, key, plain_ids(table[key]))
    return export_of(table, settings)

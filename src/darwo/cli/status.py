"""`darwo status`."""

from typing import TYPE_CHECKING, Any

from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project

if TYPE_CHECKING:
    from rich.table import Table

_LIFTS = {"ad_revenue": "Ad revenue", "purchases": "Purchases", "total_revenue": "Total revenue"}


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Show the champion, the challenger, and what each earned on held-out impressions.

    Example: darwo status --json
    """
    from darwo.registry.models import CHALLENGER, CHAMPION, Registry

    registry = Registry(open_project(project))
    known = registry.aliases()
    aliases = {alias: known.get(alias) for alias in (CHAMPION, CHALLENGER)}
    aliases["previous_champion"] = next(iter(registry.earlier_champions()), None)
    versions = {version: registry.summary(version) for version in aliases.values() if version}
    uri = registry.tracking.shown_uri

    if not versions:
        advice = "No model yet. Next: darwo train LOG"
    elif aliases[CHALLENGER] in (None, aliases[CHAMPION]):
        advice = "Next: darwo serve"
    else:
        advice = "To make the challenger champion: darwo promote"
    emit(
        as_json,
        {**aliases, "tracking_uri": uri, "model_name": registry.name, "versions": versions},
        f"Model {registry.name} in MLflow at {uri}",
        *([_table(aliases, versions)] if versions else []),
        advice,
    )


def _table(aliases: dict[str, str | None], versions: dict[str, dict[str, Any]]) -> "Table":
    from rich.table import Table

    table = Table("", "Version", "Policy", "Trained", *_LIFTS.values(), box=None, pad_edge=False)
    for alias, version in aliases.items():
        if version:
            summary = versions[version]
            lifts = (summary["evaluation"].get(name, {}).get("value") for name in _LIFTS)
            shown = ("" if lift is None else f"{lift:+.2f}%" for lift in lifts)
            name = alias.partition("_")[0]
            table.add_row(name, version, summary["policy"], summary["created"][:10], *shown)
    return table

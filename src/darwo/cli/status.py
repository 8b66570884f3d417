"""`darwo status`."""

from typing import TYPE_CHECKING, Any

from darwo.cli.shared import LIFT_LABELS, JsonOption, ProjectOption, emit, open_project

if TYPE_CHECKING:
    from rich.table import Table

_GATE = {True: "passed", False: "failed", None: ""}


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
    elif versions[known[CHALLENGER]]["passed_gate"] is False:
        advice = "The challenger failed the gate. `darwo promote` says why."
    else:
        advice = "To make the challenger champion: darwo promote"
    emit(
        as_json,
        {**aliases, "tracking_uri": uri, "model_name": registry.name, "versions": versions},
        f"Model {registry.name} in MLflow at {uri}",
        *([_table(aliases, versions)] if versions else []),
        *([f"To see the runs: {registry.tracking.viewer}"] if versions else []),
        advice,
    )


def _table(aliases: dict[str, str | None], versions: dict[str, dict[str, Any]]) -> "Table":
    from rich.table import Table

    headings = ("", "Version", "Policy", "Trained", *LIFT_LABELS.values(), "Gate")
    table = Table(*headings, box=None, pad_edge=False, collapse_padding=True)
    for alias, version in aliases.items():
        if version:
            summary = versions[version]
            lifts = (summary["evaluation"].get(name, {}).get("value") for name in LIFT_LABELS)
            shown = ("" if lift is None else f"{lift:+.2f}%" for lift in lifts)
            name, gate = alias.partition("_")[0], _GATE[summary["passed_gate"]]
            table.add_row(name, version, summary["policy"], summary["created"][:10], *shown, gate)
    return table

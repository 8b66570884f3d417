"""`darwo slots`."""

from typing import Annotated

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


def command(
    log: Annotated[
        str,
        typer.Argument(
            metavar="LOG", help="Slates shown in random order, with `position` and `clicked`."
        ),
    ],
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate how often each slot is seen, from an exploration log.

    Example: darwo slots exploration.parquet
    """
    from rich.table import Table

    from darwo.training.upstream.exploration import read_exploration
    from darwo.training.upstream.slots import cautions, estimate_slots

    settings = open_project(project).settings
    with progress.step("Estimating slot weights"):
        explored = read_exploration(log, settings)
        is_set = "slots" in settings.model_fields_set
        slots = estimate_slots(explored, settings.slots if is_set else int(explored.slot.max()) + 1)
    weights = [float(f"{slot.weight:.3g}") for slot in slots]
    lines = f"slots = {len(slots)}\nslot_weights = {weights}"
    notes = cautions(explored, slots)

    table = Table("Slot", "Shown", "Clicks", "Estimate", "95% interval", box=None, pad_edge=False)
    for column in table.columns:
        column.justify = "right"
    for slot in slots:
        counts = (f"{count:,}" for count in (slot.slot, slot.shown, slot.clicks))
        table.add_row(*counts, f"{slot.estimate:.3f}", f"{slot.low:.3f} to {slot.high:.3f}")
    emit(
        as_json,
        {"slot_weights": weights, "slots": slots, "settings": lines, "notes": notes},
        table,
        *notes,
        f"\nTo train with them, put these lines at the top of darwo.toml:\n\n{lines}",
    )

"""`darwo.slots`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd
from rich.console import RenderableType

from darwo import progress
from darwo.api.projects import open_project
from darwo.project import Folder
from darwo.results import Result, table
from darwo.settings.file import overridden
from darwo.tables.sources import Source, shown
from darwo.training.dataset import load_dataset
from darwo.training.upstream.exploration import exploration_of, read_slots
from darwo.training.upstream.modelled_slots import modelled_slots
from darwo.training.upstream.slots import NotShuffledError, Slot, cautions, estimate_slots

_RESTS_ON_A_MODEL = (
    "This estimate rests on a model: that an ad sells as its ptr, price and ad rate say, times its "
    "slot's weight. Only an exploration log, with shuffled slates, measures the slots alone."
)


@dataclass(frozen=True, repr=False)
class SlotWeights(Result):
    placements: dict[str, list[Slot]]
    """Ads with no placement, and all of an exploration log, are under the empty name."""
    is_modelled: bool
    """Whether it comes from an ordinary log's purchases, rather than from a shuffle."""
    notes: list[str]

    @property
    def slot_weights(self) -> list[float]:
        """The first placement's."""
        return _rounded(next(iter(self.placements.values())))

    @property
    def settings(self) -> str:
        """Lines for darwo.toml."""
        lines = []
        for name, found in self.placements.items():
            own = f"placements.{json.dumps(name, ensure_ascii=False)}." if name else ""
            lines += [f"{own}slots = {len(found)}", f"{own}slot_weights = {_rounded(found)}"]
        return "\n".join(lines)

    def describe(self) -> Iterator[RenderableType]:
        counted = "Purchases" if self.is_modelled else "Clicks"
        for name, found in self.placements.items():
            rows = (
                [
                    *(f"{count:,}" for count in (one.slot, one.shown, one.clicks)),
                    f"{one.estimate:.3f}",
                    f"{one.low:.3f} to {one.high:.3f}",
                ]
                for one in found
            )
            yield from [name] * bool(name)
            yield table(["Slot", "Shown", counted, "Estimate", "95% interval"], rows, labels=0)
        yield from self.notes
        needs = (
            "`train` finds them itself. For `ptr fit`" if self.is_modelled else "To train with them"
        )
        yield f"\n{needs}, put these lines at the top of darwo.toml:\n\n{self.settings}"

    def to_dict(self) -> dict[str, Any]:
        first = next(iter(self.placements.values()))
        fields = {"slot_weights": self.slot_weights, "slots": first, "settings": self.settings}
        return dict(msgspec.to_builtins(fields | vars(self)))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"placement": name, **msgspec.structs.asdict(one)}
            for name, found in self.placements.items()
            for one in found
        )


def slots(log: Source, *, outcomes: Source | None = None, project: Folder = None) -> SlotWeights:
    """Estimate how often each slot is seen.

    Args:
        log: An exploration log, with `position` and `clicked` for slates shown in random order.
            Or an ordinary impression log with `position` and `purchased`.
        outcomes: An ordinary log's orders, in place of its `purchased`.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        Each slot's weight with a 95% interval, and the settings that use them.

    Raises:
        InputError: The log is faulty, or has too few clicks or purchases.
    """
    settings = open_project(project).settings
    if outcomes is None:
        with progress.step("Reading the slots"):
            columns = read_slots(log, settings)
        try:
            explored = exploration_of(columns, shown(log))
            is_set = "slots" in settings.model_fields_set
            found = estimate_slots(
                explored, settings.slots if is_set else int(explored.slot.max()) + 1
            )
            return SlotWeights({"": found}, False, cautions(explored, found))
        except NotShuffledError:
            if "purchased" not in columns.column_names:
                raise
        del columns
    dataset = load_dataset(log, overridden(settings, correct_ptr=True), outcomes=outcomes)
    return SlotWeights(modelled_slots(dataset), True, [_RESTS_ON_A_MODEL])


def _rounded(found: list[Slot]) -> list[float]:
    return [float(f"{slot.weight:.3g}") for slot in found]

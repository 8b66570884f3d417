"""The routing: the models to serve and who gets which. Workers read it from a file."""

from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from darwo.errors import InputError
from darwo.ranking.model import Model
from darwo.tables.write import replacing

FORMAT_VERSION = 1


class Route(Struct, frozen=True):
    """A registered model, with an arm's thresholds in place of its own if it is under study."""

    version: str
    model: Model
    arm: str | None = None
    share: float = 0.0


class RoutingTable(Struct, frozen=True):
    """The arms take their shares of the units, in order. The champion takes whoever is left."""

    champion: Route
    experiment: str | None = None
    arms: tuple[Route, ...] = ()
    plan: str = ""
    """The settings that the arms came from. Under others, a stored routing keeps no arms."""
    format_version: int = FORMAT_VERSION

    def __str__(self) -> str:
        arms = ", ".join(f"{entry.arm} {100 * entry.share:.3g}%" for entry in self.arms)
        experiment = f", with experiment {self.experiment} ({arms})" if arms else ""
        return f"version {self.champion.version}{experiment}"

    @property
    def entries(self) -> tuple[Route, ...]:
        return self.champion, *self.arms

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(msgspec.json.encode(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            routing = msgspec.json.decode(path.read_bytes(), type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged, or from a newer darwo: {error}.") from None
        if routing.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer darwo. Upgrade darwo to serve it.")
        return routing

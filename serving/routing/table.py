"""The routing table: the models to serve and who gets which. Workers read it from a file."""

from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from darwo.errors import InputError
from darwo.ranking.model import Model
from darwo.tables.write import replacing

FORMAT_VERSION = 2


class Route(Struct, frozen=True):
    """A registered model, with an arm's thresholds in place of its own if it is under study."""

    version: str
    model: Model
    arm: str | None = None
    share: float = 0.0
    today: bool = False
    """Today's ranking answers, as this model recorded it."""
    trained: str | None = None
    """The trained version that this one was steered from, or itself."""

    def __str__(self) -> str:
        return "today's ranking" if self.today else f"version {self.version}"


class RoutingTable(Struct, frozen=True):
    """The holdback takes its share of the units, and the arms, in order, theirs of the rest."""

    champion: Route
    """For whoever is left. It is today's ranking in a shadow, or until there is a champion."""
    experiment: str | None = None
    arms: tuple[Route, ...] = ()
    plan: str = ""
    """The settings that the arms came from, if any. Under others, a stored routing has no arms."""
    holdback: Route | None = None
    holdback_experiment: str | None = None
    shadow: Route | None = None
    format_version: int = FORMAT_VERSION

    def __str__(self) -> str:
        beside = []
        if self.arms:
            arms = ", ".join(f"{route.arm} {100 * route.share:.3g}%" for route in self.arms)
            beside.append(f"experiment {self.experiment} ({arms})")
        if self.holdback:
            beside.append(f"a holdback of {100 * self.holdback.share:.3g}%")
        if self.shadow:
            beside.append(f"{self.shadow} in shadow")
        return f"{self.champion}, with {' and '.join(beside)}" if beside else str(self.champion)

    @property
    def entries(self) -> tuple[Route, ...]:
        return self.champion, *self.arms, *filter(None, (self.holdback, self.shadow))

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

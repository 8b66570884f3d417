"""The answer for one impression."""

from typing import Literal

from msgspec import Struct

Source = Literal["regressor", "search", "fixed"]
SOURCES: tuple[Source, ...] = ("regressor", "search", "fixed")
REGRESSOR, SEARCH, FIXED = range(len(SOURCES))


class Decision(Struct, gc=False):
    weight: float
    bonus: float
    slate: list[str] | None
    kl: float | None
    within_budget: bool | None
    source: Source
    arm: str | None = None
    model_version: str = ""
    degraded: bool = False

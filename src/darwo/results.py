"""What every public function returns: a typed result that prints itself."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.table import Column, Table

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 100
_PAGE = '<pre style="white-space:pre-wrap;font-family:monospace">{code}</pre>'
_ESCAPED = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}


class Result(ABC):
    """Subclasses are dataclasses with `repr=False`, so that they print as their command does."""

    @abstractmethod
    def describe(self) -> Iterable[RenderableType]:
        """The lines and tables that the command prints."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`, as plain Python values."""

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """The result's main table."""

    def __repr__(self) -> str:
        return self._recorded().export_text().rstrip()

    def _repr_html_(self) -> str:
        return self._recorded().export_html(code_format=_PAGE, inline_styles=True)

    def _recorded(self) -> Console:
        return show(
            self.describe(), file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False
        )


def show(parts: Iterable[RenderableType], **options: Any) -> Console:
    """Print on a console with these options. Markup is off, so that users' text stays text."""
    console = Console(markup=False, highlight=False, emoji=False, **options)
    for part in parts:
        if isinstance(part, str):
            # Sentences break between words. A command or a path must stay one line to be pasted.
            is_prose = console.is_terminal and part.rstrip().endswith((".", ":"))
            console.print(printable(part), soft_wrap=not is_prose)
        else:
            console.print(part)
    return console


def printable(text: str) -> str:
    """With control characters spelt out, so that no name can send a terminal a command."""
    return text.translate(_ESCAPED)


def table(headings: Iterable[str], rows: Iterable[Iterable[str]], labels: int = 1) -> Table:
    """The first `labels` columns hold names, which may wrap. Figures follow, and never break."""
    columns = [
        Column(printable(heading), overflow="fold")
        if place < labels
        else Column(printable(heading), justify="right", no_wrap=True)
        for place, heading in enumerate(headings)
    ]
    drawn = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        drawn.add_row(*map(printable, row))
    return drawn

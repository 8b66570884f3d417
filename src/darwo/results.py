"""What every public function returns: a typed result that prints itself."""

import io
import os
import re
import shutil
import sys
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

WIDTH = 80
"""The columns that every table is laid out to fit."""

_HTML_PROSE = '<pre style="margin:0;white-space:pre-wrap;word-break:normal">{code}</pre>'
_HTML_TABLE = '<pre style="margin:0;white-space:pre;overflow-x:auto">{code}</pre>'
# One in backticks, or one that runs to the end of a line that is no sentence.
_COMMAND = re.compile(r"`[^`]*`|(?<!\S)(darwo[ .]|mlflow |bentoml |curl |\w+ = )(?!.*[.:]$).*")
_GLUE = "\0"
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
        return _recorded(self.describe(), _screen_width(sys.stdout)).export_text().rstrip()

    def _repr_html_(self) -> str:
        """The browser wraps the sentences, and scrolls a table that is wider than the cell."""
        return "".join(
            _recorded([part], None).export_html(
                code_format=_HTML_PROSE if isinstance(part, str | Text) else _HTML_TABLE,
                inline_styles=True,
            )
            for part in self.describe()
        )


def show(parts: Iterable[RenderableType]) -> None:
    """Print to standard output."""
    _print(parts, _screen_width(sys.stdout))


def show_error(message: str) -> None:
    """Print to standard error."""
    _print([f"Error: {message}"], _screen_width(sys.stderr), stderr=True)


def wrapped(text: str, width: int) -> str:
    """Broken between words, keeping each line's indent. A command stays whole, to be pasted."""
    lines = []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip(" ")))
        glued = _COMMAND.sub(lambda command: command[0].replace(" ", _GLUE), line)
        wrapper = textwrap.TextWrapper(
            width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        lines.append(wrapper.fill(glued).replace(_GLUE, " "))
    return "\n".join(lines)


def _screen_width(stream: TextIO | None) -> int | None:
    """None for a pipe or a file, where a sentence stays on one line so that grep finds it."""
    is_screen = "COLUMNS" in os.environ or (stream is not None and stream.isatty())
    return shutil.get_terminal_size().columns if is_screen else None


def _recorded(parts: Iterable[RenderableType], width: int | None) -> Console:
    return _print(parts, width, file=io.StringIO(), record=True, force_jupyter=False)


def _print(parts: Iterable[RenderableType], width: int | None, **options: Any) -> Console:
    """Markup is off, so that users' text stays text. Under WIDTH, Rich would cut figures off."""
    drawn_width = max(width or WIDTH, WIDTH)
    console = Console(markup=False, highlight=False, emoji=False, width=drawn_width, **options)
    for part in parts:
        if isinstance(part, str | Text):
            text, style = printable(str(part)), part.style if isinstance(part, Text) else None
            console.print(wrapped(text, width) if width else text, style=style, soft_wrap=True)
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

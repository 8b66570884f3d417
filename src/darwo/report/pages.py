"""Reports as HTML pages that need no other file and run no script.

A report's template extends base.html, and may use the macros of parts.html.
"""

import os
from base64 import b64encode
from collections.abc import Callable
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from darwo.errors import InputError
from darwo.project import Project
from darwo.ranking.measures import MEASURES
from darwo.report import wording
from darwo.report.drawing import drawn
from darwo.report.verdict import headroom
from darwo.tables.sources import Source, members, shown
from darwo.tables.write import replacing

_MARK = b'<meta name="generator" content="darwo'
"""Near the top of every report."""
_NAMED_LOGS = 3


def page_path(project: Project, out: str | os.PathLike[str] | None, default: str) -> Path:
    """Only a file that was named, or an earlier report, may be replaced."""
    path = project.root / default if out is None else Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"The report is a web page, and {path} cannot be one. End it in .html.")
    if out is None and path.exists() and _MARK not in path.read_bytes():
        raise InputError(f"{path} exists, and darwo did not write it. Name a file with --out.")
    return path


def log_name(log: Source) -> str:
    """For a title: without folders, passwords or signatures."""
    names = [Path(shown(member)).name or shown(member) for member in members(log)]
    more = len(names) - _NAMED_LOGS
    return ", ".join(names[:_NAMED_LOGS]) + (f" and {more:,} more" if more > 0 else "")


def write_page(path: Path, template: str, **context: Any) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        date=date.today().isoformat(),
        version=version("darwo"),
        measures=MEASURES,
        say=wording,
        image=_image,
        headroom=headroom,
    )
    page = environment.get_template(template).render(context)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _image(width: float, height: float, draw: Callable[..., None], *data: Any) -> str:
    svg = drawn("svg", (width, height), draw, *data)
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"

"""A project is a folder: optional settings in darwo.toml, and state in .darwo/."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from darwo.errors import InputError
from darwo.settings.file import overridden, read_settings
from darwo.settings.schema import Settings

Folder = str | os.PathLike[str] | None
"""A project folder. None is DARWO_PROJECT, else the current folder."""


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings

    @classmethod
    def open(cls, folder: Folder = None, **options: Any) -> Self:
        """Options that are not None override the settings. Creates nothing."""
        root = project_root(folder)
        return cls(root, overridden(read_settings(root), **options))

    @property
    def state(self) -> Path:
        return self.root / ".darwo"


def project_root(folder: Folder) -> Path:
    """`folder`, else DARWO_PROJECT, else the current folder."""
    root = Path(folder or os.environ.get("DARWO_PROJECT") or ".").expanduser().resolve()
    if root.is_file():
        raise InputError(f"The project {root} is a file. Name a folder.")
    return root

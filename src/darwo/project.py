"""A project is a folder: optional settings in darwo.toml, and state in .darwo/."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from darwo.errors import InputError
from darwo.settings.file import read_settings
from darwo.settings.schema import Settings


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """Creates nothing."""
        root = project_root(folder)
        return cls(root, read_settings(root))

    @property
    def state(self) -> Path:
        return self.root / ".darwo"


def project_root(folder: str | os.PathLike[str] | None) -> Path:
    """`folder`, else DARWO_PROJECT, else the current folder."""
    root = Path(folder or os.environ.get("DARWO_PROJECT") or ".").expanduser().resolve()
    if root.is_file():
        raise InputError(f"The project {root} is a file. Name a folder.")
    return root

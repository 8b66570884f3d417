"""Reading darwo.toml."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from darwo.errors import InputError
from darwo.settings.schema import Settings

FILE_NAME = "darwo.toml"


def read_settings(root: Path) -> Settings:
    path = root / FILE_NAME
    try:
        return (
            Settings(**tomllib.loads(path.read_text("utf-8-sig"))) if path.exists() else Settings()
        )
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(f"{path}: {error}") from None


def overridden(settings: Settings, **options: Any) -> Settings:
    """The settings with a command's options on top. An option that is None was not given."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**settings.model_dump(exclude_unset=True) | given)
    except ValidationError as error:
        raise InputError(str(error)) from None

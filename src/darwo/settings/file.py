"""Reading darwo.toml, with errors that suggest what was meant."""

import json
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.settings.section import Section

FILE_NAME = "darwo.toml"
FORMAT_VERSION = 1

# A line added to the end of a file lands in its last table, which may take any name.
_TOP_LEVEL = set(Settings.model_fields) - {"fee_rate"}  # That is a column's name too.


def read_settings(root: Path) -> Settings:
    path = root / FILE_NAME
    if not path.exists():
        return Settings()
    raw = path.read_bytes()
    try:
        given = tomllib.loads(raw.decode(json.detect_encoding(raw)))
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as policy = "priced" and '
            "kl_budget = 0.1, and put Windows paths in single quotes."
        ) from None
    if (version := given.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version!r}, and this darwo reads {FORMAT_VERSION}. "
            "Upgrade darwo."
        )
    try:
        settings = Settings.model_validate(given, strict=True)  # Or else `true` would pass for 1.
    except ValidationError as error:
        raise InputError("\n".join(f"{path}: {_explained(e)}" for e in error.errors())) from None
    for table, entries in settings:
        if isinstance(entries, dict) and (astray := sorted(_TOP_LEVEL & set(entries))):
            raise InputError(f"{path}: {astray[0]} is under [{table}]. Move it to the top.")
    return settings


def overridden(settings: Settings, **options: Any) -> Settings:
    """The settings with a command's options on top. An option that is None was not given."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**settings.model_dump(exclude_unset=True) | given)
    except ValidationError as error:
        raise InputError("\n".join(map(_explained, error.errors()))) from None


def every_setting(section: type[Section] = Settings) -> Iterator[tuple[str, FieldInfo]]:
    """Each setting by its dotted name, such as serving.workers, and each section before its own."""
    for name, field in section.model_fields.items():
        yield name, field
        if isinstance(field.default, Section):
            for inner, inner_field in every_setting(type(field.default)):
                yield f"{name}.{inner}", inner_field


def _explained(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"]]
    name = ".".join(path)
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if error["type"] == "extra_forbidden":
        return f"{name} is not a setting. {_suggestion(path)}"
    if not name:
        return f"{reason}."
    if error["type"] == "model_type":
        return f"{name} is a section. Write [{name}] on a line of its own, above its settings."
    if isinstance(error["input"], dict):
        return f"[{name}]: {reason}."
    hint = f" {_suggestion(path)}" if len(path) > 1 and path[-1] in Settings.model_fields else ""
    return f"{name} is {error['input']!r}, but {reason}.{hint}"


def _suggestion(path: list[str]) -> str:
    *sections, typed = path
    homes: dict[str, list[str]] = {}
    for dotted, _ in every_setting():
        *home, name = dotted.split(".")
        if name not in homes or home == sections:
            homes[name] = home
    typed = typed.casefold().replace("-", "_").replace(" ", "_")
    close = get_close_matches(typed, homes, n=1, cutoff=0.7) or [n for n in homes if typed in n]
    close = close or get_close_matches(typed, homes, n=1)
    if not close:
        return "`darwo init` in an empty folder lists them all."
    home = homes[close[0]]
    place = f" under [{home[0]}]" if home else ", above the first [section]"
    return f"Did you mean {close[0]}{'' if home == sections else place}?"

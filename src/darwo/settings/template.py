"""The darwo.toml that `darwo init` writes: every setting, commented out, with what it does."""

import json
import textwrap
from collections.abc import Iterator

from pydantic.fields import FieldInfo

from darwo.settings.file import FORMAT_VERSION, every_setting
from darwo.settings.section import Section

_INTRODUCTION = f"""\
## Settings for darwo. To change one, remove the # before it.
## Each shows its default, unless it is marked as an example.
format_version = {FORMAT_VERSION}
"""


def template() -> str:
    """Names are dotted, with no [section] lines, so that a setting works wherever it is put."""
    parts = ("\n".join(_lines(name, field)) + "\n" for name, field in every_setting())
    return "\n".join([_INTRODUCTION, *parts])


def _lines(name: str, field: FieldInfo) -> Iterator[str]:
    if isinstance(field.default, Section):
        yield f"\n## ---- {name.capitalize()} ----"
        yield from _comment(type(field.default).__doc__ or "")
        return
    yield from _comment(f"{field.description} Example:" if field.examples else field.description)
    value = field.examples[0] if field.examples else field.default
    yield from _assignments(name, value)


def _assignments(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _assignments(f"{name}.{key}", entry)
    else:
        yield f"# {name} = {json.dumps(value)}"


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(
        " ".join(str(text).split()), 100, initial_indent="## ", subsequent_indent="## "
    )

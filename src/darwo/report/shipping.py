"""The command that trains and promotes a policy just as it was compared."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from darwo.tables.sources import Source, members, shown

_PYTHON_ONLY = "quality_thresholds"


@dataclass(frozen=True)
class Shipping:
    log: Source
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of `darwo.train`. None is left out."""

    def command(self, policy: str, **changed: Any) -> str:
        """For the shell, or in Python where the shell cannot say it, as with a DataFrame."""
        given = {"policy": policy, **self.options, **changed}
        options = {name: value for name, value in given.items() if value is not None}
        logs, outcomes = _paths(self.log), _paths(options.get("outcomes", []))
        if "project" in options:
            options["project"] = os.fspath(options["project"])
        promote = {name: value for name, value in options.items() if name == "project"}
        if logs is None or outcomes is None or len(outcomes) > 1 or _PYTHON_ONLY in options:
            arguments = [_literal(logs, "log")] + [
                f"{name}={_literal(outcomes, name) if name == 'outcomes' else repr(value)}"
                for name, value in options.items()
            ]
            project = "".join(f"{name}={value!r}" for name, value in promote.items())
            return f"darwo.train({', '.join(arguments)}); darwo.promote({project})"
        if outcomes:
            options["outcomes"] = outcomes[0]
        logs = [f"./{path}" if path.startswith("-") else path for path in logs]
        commands = (["train", *logs, *_words(options)], ["promote", *_words(promote)])
        return " && ".join(shlex.join(["darwo", *words]) for words in commands)


def _paths(source: Source) -> list[str] | None:
    """None if any of it is in memory. A report gets forwarded, so URLs lose their secrets."""
    parts = members(source)
    if all(isinstance(part, str | os.PathLike) for part in parts):
        return [shown(part) for part in parts]
    return None


def _literal(paths: list[str] | None, variable: str) -> str:
    return variable if paths is None else repr(paths[0] if len(paths) == 1 else paths)


def _words(options: Mapping[str, Any]) -> list[str]:
    pairs = ((f"--{name.replace('_', '-')}", str(value)) for name, value in options.items())
    return [word for pair in pairs for word in pair]

"""The `darwo` command. Each command's file imports its frameworks only when it runs."""

import json
import sys
from importlib import import_module
from typing import Annotated

import typer

from darwo import frameworks, progress
from darwo.errors import DarwoError
from darwo.results import show_error

_OUT_OF_MEMORY = "The machine ran out of memory. Use a smaller file or window, or more memory."

# Each names a file here that has a function `command`, or a Typer `group` of subcommands.
PANELS = {
    "Start": ("demo", "init", "simulate", "doctor"),
    "From a log to a model": ("check", "compare", "train", "explain", "score"),
    "Ship": ("promote", "rollout", "rollback", "status", "serve", "build"),
    "Keep it running": ("evaluate", "steer"),
    "Experiment": ("lift", "tune"),
    "Upstream inputs": ("slots", "ptr"),
}


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="More ad revenue with no fewer purchases. Try `darwo demo` in an empty folder.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Print the version.")
        ] = False,
    ) -> None:
        pass

    for panel, names in PANELS.items():
        for name in names:
            module = import_module(f"darwo.cli.{name}")
            if hasattr(module, "group"):
                app.add_typer(module.group, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(module.command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"darwo {version('darwo')}")
        raise typer.Exit


def main() -> None:
    frameworks.prepare()
    try:
        with progress.shown():
            build_app()(prog_name="darwo")
    except (DarwoError, OSError, MemoryError) as error:
        message = _OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)
        if "--json" in sys.argv:
            print(json.dumps({"error": message}))
        show_error(message)
        sys.exit(error.exit_code if isinstance(error, DarwoError) else 2)

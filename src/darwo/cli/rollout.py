"""`darwo rollout`."""

import typer

group = typer.Typer(
    help="Give a model traffic step by step.\n\nExample: darwo rollout start --share 0.1",
    no_args_is_help=True,
)

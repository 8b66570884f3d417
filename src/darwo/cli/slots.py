"""`darwo slots`."""

from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, OutcomesOption, ProjectOption, emit_result


def command(
    log: Annotated[
        str,
        typer.Argument(
            metavar="LOG", help="Shuffled slates with `clicked`, or any log with `purchased`."
        ),
    ],
    outcomes: OutcomesOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate how often each slot is seen, from a log with `position`.

    Example: darwo slots exploration.parquet
    """
    from darwo.api.slots import slots

    emit_result(as_json, slots(log, outcomes=outcomes, project=project))

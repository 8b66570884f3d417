"""`darwo simulate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from darwo import progress
from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project
from darwo.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


def command(
    out: Annotated[
        Path, typer.Option(metavar="LOG", help="The file to write: .parquet, .csv or .jsonl.")
    ],
    impressions: Annotated[int, typer.Option(min=1, help="How many to simulate.")] = 20_000,
    seed: Annotated[int, typer.Option(min=0, help="Each seed gives other shoppers.")] = 0,
    market: Annotated[
        str, typer.Option(help="general, commodity, long-tail or high-rates.")
    ] = "general",
    features: Annotated[
        bool, typer.Option("--features", help="Add feature columns for `darwo ptr fit`.")
    ] = False,
    explore: Annotated[
        bool, typer.Option("--explore", help="Write shuffled slates and clicks for `darwo slots`.")
    ] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a simulated impression log.

    Example: darwo simulate --impressions 20000 --seed 1 --out log.parquet
    """
    import pyarrow.compute as pc

    from darwo.ranking.model import usual_slot_weights
    from darwo.simulation.traffic import simulate, simulate_exploration
    from darwo.tables.write import write_table

    settings = open_project(project).settings
    if explore and features:
        raise InputError("An exploration log has no feature columns. Drop --features or --explore.")
    slot_weights = settings.slot_weights or usual_slot_weights(settings.slots)
    chunks = (
        simulate_exploration(impressions, slot_weights, seed, market)
        if explore
        else simulate(impressions, seed, market, features=features)
    )
    rows = 0

    def counted() -> Iterator["pa.Table"]:
        nonlocal rows
        with progress.step("Simulating", impressions) as advance:
            for chunk in chunks:
                rows += len(chunk)
                yield chunk
                advance(pc.count_distinct(chunk["impression_id"]).as_py())

    write_table(out, counted())
    emit(
        as_json,
        {"out": str(out), "impressions": impressions, "rows": rows, "market": market, "seed": seed},
        f"Wrote {impressions:,} impressions ({rows:,} rows) of the {market} market to {out}",
    )

"""`darwo simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from darwo.cli.shared import JsonOption, ProjectOption, emit_result


def command(
    out: Annotated[
        Path, typer.Option(metavar="LOG", help="The file to write: .parquet, .csv or .jsonl.")
    ],
    impressions: Annotated[int, typer.Option(min=1, help="How many to simulate.")] = 20_000,
    seed: Annotated[int, typer.Option(min=0, help="Each seed gives other shoppers.")] = 0,
    market: Annotated[
        str, typer.Option(help="general, commodity, long-tail or high-rates.")
    ] = "general",
    ptr_error: Annotated[
        str, typer.Option(help="Make ptr wrong: adverse, overconfident or price-blind.")
    ] = "none",
    shift: Annotated[
        str, typer.Option(help="Move the market: dearer, sale, bidding-up or weak-bids.")
    ] = "none",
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
    from darwo.api.simulate import simulate

    written = simulate(
        impressions,
        out=out,
        seed=seed,
        market=market,
        ptr_error=ptr_error,
        shift=shift,
        features=features,
        explore=explore,
        project=project,
    )
    emit_result(as_json, written)

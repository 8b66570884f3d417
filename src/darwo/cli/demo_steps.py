"""The steps of the demo, each the same function that its command runs."""

import json
import os
import shlex
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import pyarrow as pa
from rich.console import RenderableType
from rich.rule import Rule

from darwo import progress
from darwo.api.train import train
from darwo.cli.demo_truth import promised_and_true
from darwo.cli.shared import emit
from darwo.cli.tune_output import describe_simulation
from darwo.evaluation.lifts import Change
from darwo.project import Project, project_root
from darwo.ranking.measures import MEASURES
from darwo.registry.promotion import promote
from darwo.results import table
from darwo.serving.launch import launch, stoppable
from darwo.settings.file import FILE_NAME
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table
from darwo.training.afa.simulation import simulate_study

IMPRESSIONS = 6000
PORT = 3000


def run_demo(parent: Path | None, serve: bool, as_json: bool) -> None:
    project = _new_project(project_root(parent))
    log = project.root / "log.parquet"
    # The correction's example and the service's start overlap the other steps, on another core.
    with ExitStack() as running, ThreadPoolExecutor(2) as beside:
        correcting = beside.submit(promised_and_true)
        with progress.step(f"Simulating {IMPRESSIONS:,} impressions"):
            write_table(log, simulate(IMPRESSIONS))
        trained = train(log, project=project.root)
        promote(project)
        running.enter_context(stoppable())
        starting = beside.submit(running.enter_context, launch(project, port=PORT if serve else 0))
        study = simulate_study(project, figures=False)
        with progress.step("Starting the service"):
            url, truth = starting.result(), correcting.result()
        request = _fresh_request()
        decision = _post(f"{url}/rerank", request)
        result = {
            "project": str(project.root),
            **trained.to_dict(),
            "promised_and_true": truth,
            "study": study.summary(),
            "decision": decision,
        }
        emit(
            as_json,
            result | ({"url": url} if serve else {}),
            Rule(f"Train and promote, on {IMPRESSIONS:,} simulated impressions"),
            *trained.describe("It is now the champion.\n"),
            Rule("Correct ptr"),
            "In another market, items with twice the ad rate sell 13% less than ptr says.\n",
            table(["", *(one.label for one in MEASURES)], map(_lifts, truth.items())),
            "",
            Rule("Tune an ad quality filter, on simulated A/B rounds"),
            *describe_simulation(study),
            "",
            Rule("Serve"),
            *_describe_call(url, request, decision),
            f"\nStill serving at {url}. Ctrl-C stops." if serve else _next_steps(project),
        )
        if serve:
            signal.pause()


def _lifts(row: tuple[str, Change]) -> list[str]:
    name, change = row
    return [name, *(f"{change.of(measure).value:+z.1f}%" for measure in MEASURES)]


def _new_project(parent: Path) -> Project:
    """Always a new folder, since an earlier demo's may have been put to real use."""
    names = (f"darwo-demo-{number}".removesuffix("-1") for number in count(1))
    folder = next(parent / name for name in names if not (parent / name).exists())
    folder.mkdir(parents=True)
    (folder / FILE_NAME).write_text("embedded = true\n")
    return Project.open(folder)


def _fresh_request() -> dict[str, Any]:
    columns = pa.concat_tables(simulate(1, seed=1)).to_pydict()
    context = {name: columns[name][0] for name in ("marketplace", "category", "seed_item_id")}
    candidates = {name: columns[name] for name in ("item_id", "price", "ptr", "ad_rate")}
    return context | {"candidates": candidates}


def _post(url: str, request: dict[str, Any]) -> dict[str, Any]:
    token = os.environ.get("DARWO_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    answer = httpx.post(url, json=request, headers=headers, trust_env=False, timeout=30)
    return dict(answer.raise_for_status().json())


def _describe_call(
    url: str, request: dict[str, Any], decision: dict[str, Any]
) -> Iterator[RenderableType]:
    size = len(request["candidates"]["item_id"])
    yield f"POST {url}/rerank with {size} candidates in {request['category']} answered:"
    yield from (f"  {name}: {json.dumps(value)}" for name, value in decision.items())


def _next_steps(project: Project) -> str:
    return (
        f"\nNext: cd {shlex.quote(str(project.root))}\n"
        "  darwo compare log.parquet    # every policy side by side, in report.html\n"
        "  darwo serve                  # the service, with its API page"
    )

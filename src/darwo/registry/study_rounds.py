"""A study's rounds as nested runs, for MLflow's pages.

They only show what the parent's records say. After a crash, the next step brings them up to date.
"""

import logging
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from darwo.frameworks import cause_of
from darwo.registry.studies import KIND_TAG, Studies
from darwo.registry.study import Arm, Study
from darwo.registry.tracking import Run

PARENT_TAG, ROUND_TAG, SHOWN_TAG = "mlflow.parentRunId", "darwo.round", "darwo.shown"
ARMS_FILE, FIGURE_FILE = "arms.json", "figure2.png"
ATTEMPTS = 3
"""Two people who log the same param, metric or tag at the same moment can collide."""

Draw = Callable[[Study, int, Path], None]
"""Saves the figure of a study as it stood after a round."""


def show_rounds(studies: Studies, study: Study, draw: Draw | None) -> None:
    """The step itself is stored by now, so a failure here is only worth a warning."""
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            _bring_up_to_date(studies, study, draw)
            break
        except Exception as error:
            if not attempts_left:
                logging.getLogger("darwo").warning(
                    "The study is stored, but its rounds' runs lag until the next step. %s",
                    cause_of(error),
                )


def _bring_up_to_date(studies: Studies, study: Study, draw: Draw | None) -> None:
    runs = list(studies.search({KIND_TAG: "round", PARENT_TAG: study.run_id}))
    for number, arms in study.rounds().items():
        found = {run.info.run_id: run for run in runs if run.data.tags[ROUND_TAG] == str(number)}
        run = Run(studies.tracking, _only_run(studies, study, number, list(found)))
        digest = sha256(msgspec.json.encode(arms)).hexdigest()
        if run.id in found and found[run.id].data.tags.get(SHOWN_TAG) == digest:
            continue
        if studies.stored(run.id).info.lifecycle_stage == "deleted":
            continue
        _show(run, study, arms, draw)
        studies.set_tag(run.id, SHOWN_TAG, digest)


def _only_run(studies: Studies, study: Study, number: int, found: list[str]) -> str:
    """Two people may each create a round's run. The parent names the one that stays."""
    key = f"round.{number}"
    chosen: str | None = studies.stored(study.run_id).data.params.get(key)
    if chosen is None:
        tags = {KIND_TAG: "round", PARENT_TAG: study.run_id, ROUND_TAG: str(number)}
        found = found or [studies.create_run(f"{study.name} round {number}", tags)]
        studies.claim(study.run_id, {key: found[0]})
        chosen = studies.stored(study.run_id).data.params[key]
    for spare in set(found) - {chosen}:
        studies.delete_run(spare)
    return chosen


def _show(run: Run, study: Study, arms: list[Arm], draw: Draw | None) -> None:
    told = [arm for arm in arms if arm.state == "told"]
    run.log(
        params={arm.name: msgspec.json.encode(arm.thresholds).decode() for arm in arms},
        metrics={f"{arm.name}.{name}": lift for arm in told for name, lift in arm.lifts.items()},
    )
    with TemporaryDirectory() as folder:
        Path(folder, ARMS_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(arms)))
        if told and draw:
            draw(study, arms[0].round, Path(folder, FIGURE_FILE))
        for path in Path(folder).iterdir():
            run.log_file(path)
    if all(arm.state != "pending" for arm in arms):
        run.end("FINISHED")

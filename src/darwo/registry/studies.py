"""Studies in MLflow. Each is a parent run whose params are its plan, replay and numbered records.

MLflow refuses to change a param, and writes a batch of them in one transaction. So a step is
stored whole or not at all, and of two writers who want the same number only one succeeds, on
whichever machines they are. The other reads again and decides again.
"""

import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count, takewhile
from typing import TYPE_CHECKING

import msgspec

from darwo.errors import InputError, StoreError
from darwo.registry.study import Plan, Record, Replay, ReplayedLifts, Study, Widened
from darwo.registry.tracking import Run, Tracking

if TYPE_CHECKING:
    from mlflow.entities import Run as StoredRun

FORMAT = 2
"""Format 1 has no objective, no replay and no widened bounds, and is otherwise the same."""
KIND_TAG, NAME_TAG, FORMAT_TAG = "darwo.kind", "darwo.study", "darwo.format"
PLAN, ABANDONED = "plan", "abandoned"
PAGE_SIZE = 200
ATTEMPTS, PAUSE = 50, 0.05
MAX_PARAM_LENGTH = 6000
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,39}")


class Studies:
    def __init__(self, tracking: Tracking) -> None:
        self.tracking = tracking

    def names(self) -> list[str]:
        """The newest first."""
        return [run.data.tags[NAME_TAG] for run in self._parents() if _started(run)]

    def open(self, name: str | None = None) -> Study:
        """The study of that name, or else the newest, where a real one beats a simulated one."""
        runs = [run for run in self._parents(name) if _started(run)]
        if name is None:
            simulated = None
            for study in map(_study_in, runs):
                if not study.plan.simulated:
                    return study
                simulated = simulated or study
            if simulated is None:
                raise InputError("There is no study yet. Begin one with `darwo tune start`.")
            return simulated
        if not runs:
            names = ", ".join(self.names())
            remedy = f"Choose from: {names}" if names else "Begin one with `darwo tune start`"
            raise InputError(f"There is no study named {name!r}. {remedy}.")
        return _study_in(runs[0])

    def start(self, name: str, plan: Plan, replay: Replay | None = None) -> Study:
        """A new study, or the one that has this name and this plan already."""
        if not _NAME.fullmatch(name.lower()):
            raise InputError(
                f"{name!r} cannot name a study. Use up to 40 letters, digits, and . _ or -."
            )
        name = name.lower()
        for attempt in range(ATTEMPTS):
            time.sleep(random.uniform(0, attempt * PAUSE))  # Rivals may all have given way.
            if any(map(_started, self._parents(name))):
                study = self.open(name)
                if (study.first_plan, study.replay) != (plan, replay):
                    raise InputError(
                        f"The study {name} exists with other settings, or from another log. "
                        "Give this one another name."
                    )
                return study
            self._try_to_start(name, plan, replay)
        raise StoreError(f"Others keep starting a study named {name}. Try again.")

    def extend(self, study: Study, step: Callable[[Study], list[Record]]) -> tuple[Study, bool]:
        """Store the records that `step` wants. Also says whether there were any."""
        for _ in range(ATTEMPTS):
            records = step(study)
            params = {
                _key(number): _encoded(record)
                for number, record in enumerate(records, len(study.records) + 1)
            }
            if any(isinstance(record, Widened) for record in records):
                self.set_tag(study.run_id, FORMAT_TAG, str(FORMAT))  # It may have begun as 1.
            if not params or self.claim(study.run_id, params):
                return study.after(records), bool(records)
            study = _study_in(self.stored(study.run_id))
        raise StoreError(f"Others keep changing the study {study.name}. Try again.")

    def claim(self, run_id: str, params: Mapping[str, str]) -> bool:
        """Write params unless somebody has written other values. True if ours now stand."""
        try:
            Run(self.tracking, run_id).log(params)
        except StoreError:
            stored = self.stored(run_id).data.params
            if any(stored.get(key, value) != value for key, value in params.items()):
                return False
            if not params.keys() & stored.keys():
                raise
            # The reply was lost, or somebody wrote the same at the same moment.
            return params.keys() <= stored.keys()
        return True

    def stored(self, run_id: str) -> "StoredRun":
        with self.tracking.guarded():
            return self.tracking.client.get_run(run_id)

    def search(self, tags: Mapping[str, str]) -> Iterator["StoredRun"]:
        """The runs with these tags, newest first. The values must need no quoting."""
        experiment = self.tracking.find_experiment()
        query = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        token = None
        while experiment is not None:
            with self.tracking.guarded():
                page = self.tracking.client.search_runs(
                    [experiment], query, max_results=PAGE_SIZE, page_token=token
                )
            yield from page
            if not (token := page.token):
                return

    def create_run(self, name: str, tags: Mapping[str, str]) -> str:
        experiment = self.tracking.experiment_id
        with self.tracking.guarded():
            run = self.tracking.client.create_run(experiment, tags=dict(tags), run_name=name)
        return str(run.info.run_id)

    def set_tag(self, run_id: str, key: str, value: str) -> None:
        with self.tracking.guarded():
            self.tracking.client.set_tag(run_id, key, value, synchronous=True)

    def delete_run(self, run_id: str) -> None:
        with self.tracking.guarded():
            self.tracking.client.delete_run(run_id)

    def _parents(self, name: str | None = None) -> list["StoredRun"]:
        if name is None:
            return list(self.search({KIND_TAG: "study"}))
        if not _NAME.fullmatch(name.lower()):
            return []
        return list(self.search({KIND_TAG: "study", NAME_TAG: name.lower()}))

    def _try_to_start(self, name: str, plan: Plan, replay: Replay | None) -> None:
        """Of two runs for one name, the later sees the earlier, and bars it or gives way."""
        params = {PLAN: _encoded(plan)}
        if replay:
            params |= {_replay_key(n): _encoded(replay[one]) for n, one in enumerate(plan.bounds)}
        ours = self.create_run(name, {KIND_TAG: "study", NAME_TAG: name, FORMAT_TAG: str(FORMAT)})
        rivals = [run.info.run_id for run in self._parents(name) if run.info.run_id != ours]
        try:
            unrivalled = all(self.claim(rival, {PLAN: ABANDONED}) for rival in rivals)
        except StoreError:
            # A rival deleted its run meanwhile. If MLflow is down, we soon hear.
            unrivalled = False
        if not (unrivalled and self.claim(ours, params)):
            self.delete_run(ours)


def _started(run: "StoredRun") -> bool:
    return bool(run.data.params.get(PLAN, ABANDONED) != ABANDONED)


def _key(number: int) -> str:
    return f"record.{number:04}"


def _replay_key(place: int) -> str:
    """By the threshold's place in the bounds, since MLflow allows few characters in a key."""
    return f"replay.{place + 1}"


def _encoded(value: Plan | Record | ReplayedLifts) -> str:
    text = msgspec.json.encode(value).decode()
    if len(text) > MAX_PARAM_LENGTH:  # MLflow would cut it short without an error.
        raise InputError("The thresholds' names are too long to store. Shorten them.")
    return text


def _study_in(run: "StoredRun") -> Study:
    name, params = run.data.tags[NAME_TAG], run.data.params
    if (version := run.data.tags.get(FORMAT_TAG)) not in ("1", str(FORMAT)):
        raise InputError(
            f"The study {name} has format {version}, and this darwo reads up to {FORMAT}. "
            "Upgrade darwo."
        )
    keys = takewhile(params.__contains__, map(_key, count(1)))
    try:
        plan = msgspec.json.decode(params[PLAN], type=Plan)
        records = tuple(msgspec.json.decode(params[key], type=Record) for key in keys)
        replay = {
            threshold: msgspec.json.decode(params[_replay_key(place)], type=ReplayedLifts)
            for place, threshold in enumerate(plan.bounds)
            if _replay_key(place) in params
        }
    except msgspec.DecodeError as error:
        raise StoreError(
            f"The study {name} (MLflow run {run.info.run_id}) is damaged: {error}. "
            "Restore the tracking store from a backup, or start another study."
        ) from None
    return Study(name, run.info.run_id, plan, records, replay or None)

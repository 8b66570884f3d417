"""Where a version's steering state is kept: in a run that one of the version's tags names."""

from contextlib import suppress

import msgspec

from darwo.errors import StoreError
from darwo.ranking.model import Model
from darwo.registry.corrections import load_evidence, log_artifact, read_artifact
from darwo.registry.models import Registry
from darwo.registry.stored import BrokenModelError
from darwo.registry.tracking import Run
from darwo.training.steering.counted import Counted
from darwo.training.steering.faults import levels_of
from darwo.training.steering.step import State
from darwo.training.steering.traffic import as_told_apart, times_of

RUN_TAG = "darwo.steer.run"
THROUGH_TAG = "darwo.steer.through"
"""The time of the last impression that was steered on, in microseconds."""
_STATE_FILE = "steering.msgpack"


def load_state(registry: Registry, version: str, model: Model) -> tuple[State, list[str]]:
    """The state, and a note if an earlier one was lost."""
    tags = registry.version_tags(version)
    if stored := read_artifact(registry.tracking, tags.get(RUN_TAG, ""), _STATE_FILE):
        try:
            return msgspec.msgpack.decode(stored, type=State), []
        except msgspec.DecodeError as error:
            raise StoreError(
                f"The steering state of version {version} is damaged, or from a later darwo "
                f"({error}). Upgrade darwo, or run `darwo rollback`."
            ) from None
    through, levels = int(tags.get(THROUGH_TAG, 0)), []
    trained_through = 0
    with suppress(BrokenModelError):
        holdout = as_told_apart(model, registry.holdout(version))
        trained_through, levels = int(times_of(holdout).max(initial=0)), levels_of(holdout)
    evidence = load_evidence(registry.tracking, model.correction)
    state = State.starting(trained_through, Counted(through, through), evidence, levels)
    lost = ["The last step's run was deleted, so what is owed is counted afresh."]
    return state, lost if through else []


def log_state(run: Run, state: State) -> dict[str, str]:
    """Returns the tags that give a version this state."""
    log_artifact(run, _STATE_FILE, msgspec.msgpack.encode(state))
    return {RUN_TAG: run.id, THROUGH_TAG: str(state.counted.through)}

"""Starts a study from an impression log: reads it, finds the ranker, and replays the thresholds."""

import logging
from collections.abc import Mapping

from darwo.errors import InputError
from darwo.project import Folder, Project
from darwo.ranking.impressions import Impressions
from darwo.registry.models import Registry
from darwo.registry.study import Bounds, Replay, Thresholds
from darwo.tables.sources import Source
from darwo.training.afa.replay import replay_log
from darwo.training.afa.results import finite
from darwo.training.afa.space import MAX_THRESHOLDS, Space, checked_range
from darwo.training.dataset import load_dataset
from darwo.training.train import models_in_service


def start_from_log(
    log: Source,
    folder: Folder,
    bounds: Mapping[str, tuple[float, float]] | None,
    control: Mapping[str, float] | None,
    max_ctr_loss: float,
    objective: str,
) -> tuple[Bounds, Thresholds, Replay | None]:
    """The bounds and the control, with whatever was left out filled in, and the replay."""
    project = Project.open(folder)
    champion, serving = models_in_service(Registry(project))
    today = (champion or project.settings).quality_thresholds
    given, values = _checked(bounds, control, today)
    dataset = load_dataset(log, project.settings, serving=serving)
    if not champion and (guessed := [x for x in dataset.today if x.slots_origin == "assumed"]):
        logging.getLogger("darwo").warning(
            "The replay assumes %d slots. Give the log a position column, or set slots in "
            "darwo.toml, since scale depends on them.",
            guessed[0].slots,
        )
    model = champion or dataset.baseline
    impressions = Impressions.concat([dataset.fit, dataset.holdout])
    proposed, replay = replay_log(impressions, model, today, values, given, max_ctr_loss, objective)
    return proposed, values, replay


def _checked(
    bounds: Mapping[str, tuple[float, float]] | None,
    control: Mapping[str, float] | None,
    today: Thresholds,
) -> tuple[Bounds, Thresholds]:
    """Checks the arguments first, since reading the log is slow."""
    if not isinstance(bounds, Mapping | None):
        raise InputError(
            f"bounds is {bounds!r}. Give some like {{'quality': (0.2, 0.6)}}, or None."
        )
    given = {name: checked_range(name, pair) for name, pair in (bounds or {}).items()}
    if control is None:
        control = {name: today[name] for name in given or today if name in today}
    if (
        not isinstance(control, Mapping)
        or not 1 <= len(control) <= MAX_THRESHOLDS
        or given.keys() - control.keys()
    ):
        raise InputError(
            f"The control is {control!r}. Give today's value of each of 1 to {MAX_THRESHOLDS} "
            "thresholds, as in quality=0.55."
        )
    values = {name: finite(value, f"The control of {name!r}") for name, value in control.items()}
    if given:
        values |= Space(given, {name: values[name] for name in given}).control
    return given, {name: values[name] for name in given | values}

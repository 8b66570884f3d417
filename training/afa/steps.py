"""The steps of a stored study, in the order that a user takes them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from darwo.experiments.comparison import ABComparison
from darwo.experiments.design import Design
from darwo.experiments.export import Export
from darwo.project import Project
from darwo.ranking.model import ALL_MARKETPLACES
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.studies import Studies
from darwo.registry.study import Bounds, Plan, Record, Study, Thresholds
from darwo.registry.study_rounds import show_rounds
from darwo.registry.tracking import Tracking
from darwo.tables.sources import Source
from darwo.training.afa.entries import entries_of
from darwo.training.afa.results import Recommendation
from darwo.training.afa.study import (
    ask_records,
    drop_records,
    new_tuner,
    tell_records,
    tuner_of,
    widen_records,
)


class Steps:
    """`study` is the study as of the last step. Each step says whether it changed anything."""

    def __init__(self, studies: Studies, study: Study, figures: bool = True) -> None:
        self.studies, self.study, self._figures = studies, study, figures

    @classmethod
    def start(
        cls,
        project: Project,
        name: str,
        plan: Plan,
        figures: bool = True,
        log: Source | None = None,
    ) -> "Steps":
        """With a log, the plan may leave out bounds, or the control. A bad plan stores nothing."""
        tuner = new_tuner(plan, log=log, project=project.root)
        plan = msgspec.structs.replace(plan, bounds=tuner.bounds, control=tuner.space.control)
        if (project.settings.serving.study or "").lower() == name.lower():
            check_servable(project, Study(name, "", plan, replay=tuner.replay))
        studies = Studies(Tracking(project))
        return cls(studies, studies.start(name, plan, tuner.replay), figures)

    @classmethod
    def resume(cls, project: Project, name: str | None) -> "Steps":
        studies = Studies(Tracking(project))
        return cls(studies, studies.open(name))

    def ask(
        self, total: int | None = None, chosen: Sequence[Thresholds] = (), more: bool = False
    ) -> bool:
        return self._take(lambda study: ask_records(study, total, chosen, more))

    def tell(
        self, export: Export, design: Design, correct: bool = False, force: bool = False
    ) -> tuple[bool, ABComparison]:
        entries, comparison = entries_of(export, self.study.plan, design)
        return self._take(lambda study: tell_records(study, entries, correct, force)), comparison

    def drop(self, names: Sequence[str]) -> bool:
        return self._take(lambda study: drop_records(study, names))

    def widen(self, bounds: Bounds) -> bool:
        return self._take(lambda study: widen_records(study, bounds))

    def recommend(self) -> Recommendation:
        return tuner_of(self.study).recommend()

    def next_plan_fields(self) -> dict[str, Any]:
        """The fields of a later study's plan. Its results start afresh, since markets drift."""
        control = self.recommend().thresholds
        return msgspec.structs.asdict(self.study.plan) | {
            "control": control,
            "follows": self.study.name,
        }

    def _take(self, step: Callable[[Study], list[Record]]) -> bool:
        self.study, changed = self.studies.extend(self.study, step)
        show_rounds(self.studies, self.study, _draw if self._figures else None)
        return changed


def check_servable(project: Project, study: Study) -> None:
    """Refuses a study that the project's champion would serve as an A/A test."""
    registry = Registry(project)
    if study.plan.bounds.keys() - {ALL_MARKETPLACES} and (
        version := registry.aliases().get(CHAMPION)
    ):
        study.check_servable(registry.load(version), project.settings)


def _draw(study: Study, round_number: int, path: Path) -> None:
    from darwo.training.afa.figure import draw_round

    tuner = tuner_of(study, round_number)
    following = [arm.thresholds for arm in study.rounds().get(round_number + 1, [])]
    draw_round(tuner, following or tuner.ask()).savefig(path)

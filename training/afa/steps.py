"""The steps of a stored study, in the order that a user takes them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from darwo.experiments.comparison import ABComparison
from darwo.experiments.export import Export
from darwo.experiments.measured import Design
from darwo.project import Project
from darwo.registry.studies import Studies
from darwo.registry.study import Plan, Record, Study, Thresholds
from darwo.registry.study_rounds import show_rounds
from darwo.registry.tracking import Tracking
from darwo.training.afa.entries import entries_of
from darwo.training.afa.results import Recommendation
from darwo.training.afa.study import asking, dropping, new_tuner, telling, tuner_of


class Steps:
    """`study` is the study as of the last step. Each step says whether it changed anything."""

    def __init__(self, studies: Studies, study: Study, figures: bool = True) -> None:
        self.studies, self.study, self._figures = studies, study, figures

    @classmethod
    def start(cls, project: Project, name: str, plan: Plan, figures: bool = True) -> "Steps":
        new_tuner(plan)  # Refuses a bad plan before anything is stored.
        studies = Studies(Tracking(project))
        return cls(studies, studies.start(name, plan), figures)

    @classmethod
    def resume(cls, project: Project, name: str | None) -> "Steps":
        studies = Studies(Tracking(project))
        return cls(studies, studies.open(name))

    def ask(
        self, total: int | None = None, chosen: Sequence[Thresholds] = (), more: bool = False
    ) -> bool:
        return self._take(lambda study: asking(study, total, chosen, more))

    def tell(
        self, export: Export, design: Design, correct: bool = False, force: bool = False
    ) -> tuple[bool, ABComparison]:
        entries, comparison = entries_of(export, self.study.plan, design)
        return self._take(lambda study: telling(study, entries, correct, force)), comparison

    def drop(self, names: Sequence[str]) -> bool:
        return self._take(lambda study: dropping(study, names))

    def recommend(self) -> Recommendation:
        return tuner_of(self.study).recommend()

    def sequel(self) -> dict[str, Any]:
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


def _draw(study: Study, round_number: int, path: Path) -> None:
    from darwo.training.afa.figure import draw_round

    tuner = tuner_of(study, round_number)
    following = [arm.thresholds for arm in study.rounds().get(round_number + 1, [])]
    draw_round(tuner, following or tuner.ask()).savefig(path)

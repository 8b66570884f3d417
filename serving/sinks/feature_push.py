"""Folds reranked impressions into the online features, so that /weight follows live traffic."""

from collections.abc import Callable, Sequence

from darwo.feature_repo.history import Observed
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.ranking.model import Model
from darwo.serving.sinks.served import Served, impressions_of


class FeaturePush:
    name = "feature push"

    def __init__(self, project: Project, champion: Callable[[], Model]) -> None:
        self._online = Online(project)
        self._champion = champion

    def pack(self, served: Sequence[Served]) -> Observed:
        """As the champion sees them, so that an arm's filter does not leak into the others."""
        model = self._champion()
        return Observed.of(
            impressions_of(served).filtered(model.quality_thresholds), model.placement
        )

    def write(self, pieces: list[Observed]) -> None:
        self._online.push(Observed.concat(pieces))

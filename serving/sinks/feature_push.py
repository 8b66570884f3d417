"""Folds reranked impressions into the online features, so that /weight follows live traffic."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from darwo.feature_repo.history import Observed
from darwo.feature_repo.online import Online
from darwo.project import Project
from darwo.ranking.columns import IMPRESSION_ID, LABELS
from darwo.ranking.impressions import Impressions, offsets_of
from darwo.serving.http.request import text
from darwo.serving.routing.router import LiveArm
from darwo.serving.sinks.served import Served, joined


class FeaturePush:
    name = "feature push"

    def __init__(self, project: Project, arms: Callable[[], Iterable[LiveArm]]) -> None:
        self._online = Online(project)
        self._arms = arms

    def pack(self, served: Sequence[Served]) -> dict[str, Observed]:
        """By history set, as the first model that reads it sees them: no arm's filter leaks in."""
        impressions, observed = _impressions(served), {}
        for model in (arm.model for arm in self._arms() if arm.version):
            if (history_set := model.weight_only.history_set) not in observed:
                filtered = impressions.filtered(model.quality_thresholds)
                observed[history_set] = Observed.of(filtered, model.history_placement)
        return observed

    def write(self, pieces: list[dict[str, Observed]]) -> None:
        for history_set in dict.fromkeys(name for piece in pieces for name in piece):
            own = [piece[history_set] for piece in pieces if history_set in piece]
            self._online.push(Observed.concat(own), history_set)


def _impressions(served: Sequence[Served]) -> Impressions:
    item_id, numbers = joined(served)
    columns: dict[str, Any] = {
        column.name: pa.array([text(getattr(one.context, column.name)) for one in served])
        for column in (IMPRESSION_ID, *LABELS)
    }
    columns |= numbers
    return Impressions(
        offsets=offsets_of(np.array([one.rows for one in served])),
        timestamp=np.array([one.microseconds for one in served]),
        item_id=item_id,
        **columns,
    )

"""Deciding in your own process, with the answers that the service would give."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from darwo.project import Project
from darwo.ranking.decider import Decider
from darwo.ranking.decision import Decision
from darwo.ranking.model import Model
from darwo.serving.http import candidates
from darwo.serving.http.request import Context, Parser, RerankRequest, text
from darwo.settings.schema import Settings

if TYPE_CHECKING:
    import pandas as pd

_context = Parser(Context).from_fields
_request = Parser(RerankRequest).from_fields


class Ranker:
    """One model version, from `darwo.load`. Threads may share it."""

    def __init__(self, model: Model, version: str, settings: Settings) -> None:
        self.model = model
        self.version = version
        self._settings = settings
        self._decider = Decider(model, version)

    def rerank(self, request: Mapping[str, Any]) -> Decision:
        """Decide one impression, given as the body of /rerank. Columns may be lists or arrays."""
        context = _context(request)
        sent: Any = request.get("candidates")
        if hasattr(sent, "get"):  # A dict, or a DataFrame.
            columns = candidates.from_mapping(sent)
        else:
            columns = candidates.from_request(_request(request).candidates)
        return self._decider.decide(*columns, text(context.marketplace), text(context.category))

    def score(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Decide each impression of a log, as `darwo score` does."""
        from darwo.tables.frame import score_frame

        return score_frame(self._decider, frame, self._settings)


def load(model: str | int = "champion", project: str | os.PathLike[str] | None = None) -> Ranker:
    """The registered model with this alias or version. It stays that version once loaded."""
    from darwo.registry.models import Registry

    opened = Project.open(project)
    registry = Registry(opened)
    version = registry.resolve(str(model))
    return Ranker(registry.load(version), version, opened.settings)

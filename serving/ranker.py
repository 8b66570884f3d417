"""Deciding in your own process, with the answers that the service would give."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from darwo.project import Folder, Project
from darwo.ranking.decider import Decider
from darwo.ranking.decision import Decision
from darwo.ranking.model import Model
from darwo.serving.http import candidates
from darwo.serving.http.parsing import Parser
from darwo.serving.http.request import Context, RerankRequest, text
from darwo.settings.schema import Settings

if TYPE_CHECKING:
    import pandas as pd

_context = Parser(Context).from_fields
_request = Parser(RerankRequest).from_fields


class Ranker:
    """One model version, ready to decide. Get one from `darwo.load`. Threads may share it.

    Attributes:
        version: The model's version in MLflow.
        model: The fitted policy, as plain data.
    """

    def __init__(self, model: Model, version: str, settings: Settings) -> None:
        self.model = model
        self.version = version
        self._settings = settings
        self._decider = Decider(model, version)

    def rerank(self, request: Mapping[str, Any]) -> Decision:
        """Decide one impression, as `POST /rerank` does.

        Args:
            request: The body of `/rerank`. Its `candidates` are a DataFrame, a dict of columns
                (lists, arrays or Series) or a list of dicts, with `item_id`, `price`, `ptr` and
                `ad_rate`, and optionally `fee_rate` and `quality`. `placement`, `marketplace`,
                `category` and `slots` (1 to 100, to ask for fewer ads) are optional.

        Returns:
            The decision: its `weight` and `bonus`, the `slate` of item ids, best first, and that
            slate's `kl`.

        Raises:
            InputError: A field is missing or out of range, an item is listed twice, or there are
                over 20,000 candidates. The message names the field.
        """
        context = _context(request)
        sent: Any = request.get("candidates")
        if hasattr(sent, "get"):  # A dict, or a DataFrame.
            columns = candidates.from_mapping(sent)
        else:
            columns = candidates.from_request(_request(request).candidates)
        labels = text(context.marketplace), text(context.category), text(context.placement)
        return self._decider.decide(*columns, *labels, context.slots)

    def score(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Decide each impression of a log, as `darwo score` does.

        Args:
            frame: An impression log, with a row for each candidate.

        Returns:
            A row for each impression, with its `impression_id` and the fields of its decision.

        Raises:
            InputError: A column is missing, or the log has a fault that `darwo.check` would name.
        """
        from darwo.tables.frame import score_frame

        return score_frame(self._decider, frame, self._settings)


def load(model: str | int = "champion", project: Folder = None) -> Ranker:
    """Load a registered model, to decide in this process.

    Args:
        model: An alias, such as "champion" or "challenger", or a version number.
        project: The project's folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        A ranker that keeps this version. Load again to follow a promotion.

    Raises:
        InputError: The project has no such model, or its settings are wrong.
        DarwoError: MLflow cannot be reached, or the version does not load.
    """
    from darwo.registry.models import Registry

    opened = Project.open(project)
    registry = Registry(opened)
    version = registry.resolve(str(model))
    return Ranker(registry.load(version), version, opened.settings)

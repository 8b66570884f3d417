"""`darwo.explain`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow.compute as pc
from msgspec.structs import asdict, replace
from rich.console import RenderableType
from rich.text import Text

from darwo.api.projects import open_project
from darwo.errors import InputError
from darwo.project import Folder
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Model, Rule
from darwo.registry.models import CHALLENGER, CHAMPION, Registry
from darwo.report import explain as explaining
from darwo.report.explain_reason import reason
from darwo.report.explain_tables import tables
from darwo.results import Result
from darwo.settings.schema import Settings
from darwo.tables.log import open_log
from darwo.tables.sources import Source, shown
from darwo.tables.write import replacing
from darwo.training.today import find_ranking

_PLOTS = (".png", ".svg", ".pdf")
_UNTRAINED_BUDGET = 0.1
_NEIGHBOURS = 2000
"""Without a model, today's ranking is found from this many impressions around the one."""


@dataclass(frozen=True, repr=False)
class Explanation(explaining.Explained, Result):
    """Every slate that an impression could have had, and why it gets the chosen one."""

    model_version: str | None
    reason: str
    currency: str | None
    plot: str | None

    def describe(self) -> Iterator[RenderableType]:
        bonus = f" and the bonus {self.bonus:.4g}" if self.bonus else ""
        yield Text(
            f"Impression {self.impression_id!r} gets the weight {self.weight:.4g}{bonus}.", "bold"
        )
        dropped = f", less {self.filtered_out:,} of low quality," if self.filtered_out else ""
        where = "".join(f" in {label}" for label in (self.placement, self.marketplace) if label)
        model = (
            f"Version {self.model_version} has the {self.policy} policy, and allows it a KL of "
            f"{self.kl_budget:.4g}."
            if self.model_version
            else "There is no model yet, so this is the paper's greedy search with a KL budget of "
            f"{self.kl_budget:g}. It does not guard purchases, as `darwo train` would."
        )
        yield (
            f"It has {self.candidates:,} candidates{dropped} for {self.slots} slots{where}, "
            f"where today's weight is {self.current_weight:g}. {model}\n\n{self.reason}\n"
        )
        yield from tables(self, self.currency)
        if self.plot:
            yield f"\nThe plot is {self.plot}"

    def to_dict(self) -> dict[str, Any]:
        decision = {name: getattr(self.chosen, name) for name in ("slate", "kl", "within_budget")}
        logged = {"logged_slate": self.logged.slate if self.logged else None}
        return dict(msgspec.to_builtins(vars(self) | decision | logged))

    def to_frame(self) -> pd.DataFrame:
        """A row for each slate."""
        return pd.DataFrame(map(asdict, self.slates))


def explain(
    log: Source,
    impression_id: str | int,
    *,
    model: str | int | None = None,
    plot: str | os.PathLike[str] | None = None,
    project: Folder = None,
) -> Explanation:
    """Show why an impression gets its weight: every slate, with its KL and what it would earn.

    Args:
        log: An impression log: a DataFrame, a file, a folder or a URL, or a list of them.
        impression_id: As the log has it.
        model: An alias or version. Default: the champion, else the challenger, else the paper's
            greedy search.
        plot: A .png, .svg or .pdf file to draw the slates in.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The decision and its reason, the slates along the weight with the logged one, and their
        items. Slates are valued with the model's prices and its correction to ptr.

    Raises:
        InputError: The log is faulty or lacks the impression, or there is no such version.
        StoreError: MLflow failed, or the plot could not be written.
    """
    kind = None if plot is None else Path(plot).suffix.lower()
    if kind is not None and kind not in _PLOTS:
        raise InputError(f"Cannot tell a format from {plot}. End it in one of {', '.join(_PLOTS)}.")
    opened = open_project(project)
    registry, settings = Registry(opened), opened.settings
    if model is None:
        aliases = registry.aliases()
        model = aliases.get(CHAMPION) or aliases.get(CHALLENGER)
    version = None if model is None else registry.resolve(model)
    used = registry.load(version) if version else None
    around = _find(log, str(impression_id), settings)
    used = used or _untrained(around, settings)
    found = explaining.explain(used, around.part(slice(0, 1)))
    if plot is not None and kind:
        # Matplotlib takes longer to load than all the rest takes to run.
        from darwo.report import explain_plot
        from darwo.report.drawing import drawn

        with replacing(plot) as file:
            file.write(drawn(kind[1:], (7, 8), explain_plot.plot, found))
    return Explanation(
        **vars(found),
        model_version=version,
        reason=reason(found, used),
        currency=settings.currency,
        plot=None if plot is None else shown(plot),
    )


def _untrained(impressions: Impressions, settings: Settings) -> Model:
    budget = _UNTRAINED_BUDGET if settings.kl_budget is None else settings.kl_budget
    return replace(find_ranking(impressions, settings)[0], policy="greedy", rule=Rule(budget))


def _find(source: Source, impression_id: str, settings: Settings) -> Impressions:
    """The impression, and then some that the log holds near it."""
    with open_log(source, settings) as log:
        parts = list(log.map(partial(_matching, impression_id), "Finding the impression"))
    for found, _ in parts:
        if len(found):
            return found
    raise InputError(
        f"{shown(source)} has no impression {impression_id!r}. "
        f"Give an impression_id as the log has it, such as {parts[0][1]!r}."
    )


def _matching(impression_id: str, part: Impressions) -> tuple[Impressions, str]:
    """Nothing if the impression is in another part. Also an example of this part's ids."""
    found = np.flatnonzero(pc.equal(part.impression_id, impression_id))
    onward = (found[:, None] + np.arange(min(len(part), _NEIGHBOURS))).ravel() % len(part)
    return part.take(onward), part.impression_id[0].as_py()

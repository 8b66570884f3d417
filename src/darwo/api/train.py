"""`darwo.train`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import pandas as pd
from rich.console import RenderableType

from darwo.api.projects import open_project
from darwo.api.today import describe_kept, describe_today
from darwo.evaluation import wording
from darwo.evaluation.lifts import lift_rows
from darwo.project import Folder
from darwo.ranking.measures import Objective
from darwo.results import Result
from darwo.tables.sources import Source
from darwo.training import train as training

_OFTEN = 0.2


@dataclass(frozen=True, repr=False)
class Training(Result, training.Trained):
    """A registered challenger, and what it earned on impressions that it was not fitted to."""

    @property
    def passes_gate(self) -> bool:
        return not self.gate_failures

    def describe(self, next_step: str = "Next: darwo promote") -> Iterator[RenderableType]:
        held_out = self.evaluation
        yield f"Version {self.version} ({self.model.policy}) is the challenger."
        yield from describe_kept(self.kept_from_champion)
        yield from describe_today(self.today)
        yield f"\nAgainst it, on {held_out.impressions:,} later impressions, with 95% intervals:\n"
        shown, hidden = wording.segments_shown(held_out)
        segments = [(f"  {one.name}", one) for one in shown]
        weight_only = [(f"/weight, {known}", one) for known, one in self.without_candidates.items()]
        yield wording.changes_table("", [("/rerank", held_out), *segments, *weight_only])
        yield from (*hidden, "")
        yield from self._remarks()
        yield from self.notes
        yield from wording.basis(self.model.correction, self.if_adverse)
        if self.gate_failures:
            yield "It does not pass the promotion gate:"
            yield from (f"- {failure}" for failure in self.gate_failures)
        else:
            yield f"It passes the promotion gate. {next_step}"

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        fields = {name: value for name, value in vars(self).items() if name != "model"} | {
            "policy": model.policy,
            "kl_budget": model.rule.kl_budget,
            "goal": model.goal,
            "purchases_seen": model.correction.purchases if model.correction else None,
            "passes_gate": self.passes_gate,
        }
        return dict(msgspec.to_builtins(fields))

    def to_frame(self) -> pd.DataFrame:
        """The lifts: a row for each endpoint, overall and then in each segment."""
        weight_only = {f"/weight, {known}": one for known, one in self.without_candidates.items()}
        return pd.DataFrame(
            {"endpoint": endpoint, **row}
            for endpoint, evaluation in {"/rerank": self.evaluation, **weight_only}.items()
            for row in lift_rows(evaluation)
        )

    def _remarks(self) -> Iterator[str]:
        model, rule, held_out = self.model, self.model.rule, self.evaluation
        unchanged = [" in ".join(filter(None, own.key)) for own in rule.segments if own.keeps_today]
        if rule.keeps_today and len(unchanged) == len(rule.segments):
            yield "There is nothing to gain within the goal, so this model gives today's ranking."
        elif unchanged:
            yield f"With nothing to gain, it gives today's ranking in: {', '.join(unchanged)}."
        budget = rule.kl_budget
        if held_out.breach_rate:
            yield f"{held_out.breach_rate:.1%} of slates are over the KL budget, {budget:g}."
        if held_out.breach_rate > _OFTEN and rule.fixed_weight is None:
            yield (
                "No weight keeps it there, so they get the slate with the least KL, whatever that "
                "earns. Raise --kl-budget, or use --policy bonus, which always keeps it."
            )
        if not model.weight_only.predictors:
            yield "/weight, which sees no candidates, gains nothing by predicting: it is fixed."
        if model.quality_thresholds:
            listed = ", ".join(f"{name} = {at:g}" for name, at in model.quality_thresholds.items())
            yield f"Both sides drop the candidates under the quality filter: {listed}."


def train(
    log: Source,
    *,
    policy: str | None = None,
    maximize: Objective | None = None,
    max_purchase_loss: float | None = None,
    max_revenue_loss: float | None = None,
    max_gmv_loss: float | Literal["unset"] | None = None,
    kl_budget: float | Literal["unset"] | None = None,
    quality_thresholds: Mapping[str, float] | None = None,
    outcomes: Source | None = None,
    since: str | None = None,
    scheduler: str | None = None,
    project: Folder = None,
) -> Training:
    """Fit a policy on a log, judge it on the latest part, and register it as the challenger.

    An option left at None is taken from darwo.toml, else from the champion, else its default.

    Args:
        log: An impression log: a DataFrame, a file, a folder or a URL, or a list of them.
        policy: As `darwo.compare` names it. Default: "learned".
        maximize: "ad_revenue", the default, or "total_revenue".
        max_purchase_loss: The percentage of purchases that may be given up. Default: 0.
        max_revenue_loss: The same of total revenue. Default: 0.
        max_gmv_loss: The same of GMV. Default: no guard, which "unset" restores.
        kl_budget: The most KL that a slate may have. Default, and "unset": from the log.
        quality_thresholds: The quality filter, by marketplace or under "quality" for all.
        outcomes: Orders with `impression_id` and `item_id`, in place of the log's `purchased`.
        since: Use only the log's end, as in "28d", or from a date on.
        scheduler: The address of a Dask cluster to read the log on.
        project: The project folder. Default: DARWO_PROJECT, else the current folder.

    Returns:
        The new version, its held-out lifts overall and by segment, and the gate's verdict.

    Raises:
        InputError: The log or a setting is faulty, or the goal is out of reach of a set budget.
        StoreError: MLflow or Feast failed. No version is then the challenger that was not before.
    """
    opened = open_project(
        project,
        policy=policy,
        maximize=maximize,
        max_purchase_loss=max_purchase_loss,
        max_revenue_loss=max_revenue_loss,
        max_gmv_loss=max_gmv_loss,
        kl_budget=kl_budget,
        quality_thresholds=quality_thresholds,
    )
    return Training(**vars(training.train(opened, log, scheduler, outcomes, since)))

"""Whether a served arm keeps its goal, and what darwo predicted for it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from scipy.special import ndtri

from darwo.errors import DarwoError
from darwo.experiments.intervals import CONFIDENCE, NORMAL_REACH
from darwo.experiments.metrics import MEASURED
from darwo.experiments.sample_ratio import SampleRatio
from darwo.experiments.units import SCOPES, SEGMENT
from darwo.project import Project
from darwo.ranking.measures import Goal
from darwo.registry.models import Registry


@dataclass(frozen=True)
class GoalVerdict:
    experiment: str
    arm: str
    goal: Goal
    model_version: str | None
    """Whose goal it is. None stands for the settings'."""
    verdict: Literal["kept", "missed", "undecided"]
    reasons: list[str]

    def describe(self) -> str:
        whose = f"version {self.model_version}" if self.model_version else "the settings"
        state = "not yet decided" if self.verdict == "undecided" else self.verdict
        is_holdback = self.experiment == "holdback"
        where = "against the holdback" if is_holdback else f"for {self.arm} in {self.experiment}"
        return f"The goal of {whose} is {state} {where}: {'; '.join(self.reasons)}."


def predicted_lifts(lifts: pd.DataFrame, served: pd.DataFrame) -> pd.Series:
    """In percent, for each row of `lifts`: the arm's expected value over the control's.

    Each is taken relative to today's ranking on the same impressions, which removes the chance in
    who came. A study's filters change today's ranking too, so there each is taken per query.
    """
    parts = []
    for scope in SCOPES:
        own = served[served[scope[-1]] != ""] if scope else served
        own = own.assign(**dict.fromkeys(SEGMENT[len(scope) :], ""))
        sums = own.groupby(["experiment", *SEGMENT, "arm"]).sum(numeric_only=True)
        for name, metric in MEASURED.items():
            base = sums["queries"].where(sums["is_study"] > 0, sums[f"today_{name}"])
            level = sums[f"expected_{name}"] / base.where(base > 0)
            parts.append(level.rename("level").reset_index().assign(metric=metric))
    key = ["experiment", *SEGMENT, "metric"]
    levels = pd.concat(parts).set_index([*key, "arm"])["level"]
    arm, control = (lifts.join(levels, on=[*key, side])["level"] for side in ("arm", "control"))
    return 100 * (arm / control.where(control > 0) - 1)


def judge_goals(
    lifts: pd.DataFrame, served: pd.DataFrame, mismatches: list[SampleRatio], project: Project
) -> list[GoalVerdict]:
    versions = (
        served.sort_values("timestamp").groupby(["experiment", "arm"])["model_version"].last()
    )
    verdicts = []
    for (experiment, arm), own in lifts.groupby(["experiment", "arm"], sort=False):
        goal, version = _goal_of(project, versions[experiment, arm])
        findings = list(_findings(own, goal, project))
        if any(check.experiment == experiment for check in mismatches):
            findings = [("undecided", "the sample ratio mismatch may bias every lift")]
        verdict = next(v for v in ("missed", "undecided", "kept") if v in dict(findings))
        reasons = [reason for found, reason in findings if found == verdict]
        verdicts.append(GoalVerdict(experiment, arm, goal, version, verdict, reasons))
    return verdicts


def _goal_of(project: Project, version: str | None) -> tuple[Goal, str | None]:
    """A log may be judged away from the registry that its versions are in."""
    registry = Registry(project)
    if isinstance(version, str) and registry.tracking.exists:
        with suppress(DarwoError):
            return registry.load(version).goal, version
    return project.settings.goal, None


def _findings(lifts: pd.DataFrame, goal: Goal, project: Project) -> Iterator[tuple[str, str]]:
    """Kept: the objective rose, and each guard passes the gate's test overall.

    Missed: the objective fell, or a guard is broken anywhere. Among the many intervals of the
    segments some exclude the truth by chance, so they are widened for that (Bonferroni).
    """
    lifts = lifts.assign(where=(lifts["marketplace"] + " " + lifts["placement"]).str.strip())
    guarded = lifts["metric"].isin([MEASURED[guard.measure.name] for guard in goal.guards])
    stretch = ndtri(1 - (1 - CONFIDENCE) / 2 / max(guarded.sum(), 1)) / NORMAL_REACH

    for measure, loss in ((goal.objective, None), *goal.guards):
        rows = lifts[lifts["metric"] == MEASURED[measure.name]].set_index("where")
        low, high = (rows[end].get("", float("nan")) for end in ("low", "high"))
        noun = measure.noun
        if rows.empty:
            yield "undecided", f"the outcomes lack {MEASURED[measure.name]}"
        elif loss is None:
            found = "kept" if low > 0 else "missed" if high < 0 else "undecided"
            words = {"kept": "rose", "missed": "fell", "undecided": "may not have risen"}
            yield found, f"{noun} {words[found]}"
        else:
            level = 100 + rows["lift"]
            widened = level * ((100 + rows["high"]) / level) ** stretch - 100
            broken = rows.index[widened.where(rows.index != "", high) < -loss]
            floor = loss + getattr(project.settings, measure.margin_setting)
            if len(broken):
                places = ", ".join(f"in {name}" if name else "overall" for name in broken)
                yield "missed", f"{noun} fell{f' by over {loss:g}%' if loss else ''} {places}"
            elif low >= -floor:
                yield "kept", f"{noun} held"
            else:
                yield "undecided", f"{noun} may have fallen by over {floor:g}%"

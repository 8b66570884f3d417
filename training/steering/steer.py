"""One run of `steer`: from the champion and a log to a new champion, or a reason for none."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from darwo import progress
from darwo.errors import InputError
from darwo.project import Project
from darwo.ranking.columns import POSITION, TIMESTAMP
from darwo.ranking.measures import Earnings, Prices
from darwo.ranking.model import Floats, Model
from darwo.registry.corrections import log_correction
from darwo.registry.lineage import ROLLED_BACK_TAG, line_of
from darwo.registry.models import CHAMPION, Registry
from darwo.registry.steps import crown_step
from darwo.tables.sources import Source, shown
from darwo.tables.window import Since
from darwo.training.policies import PAPERS
from darwo.training.steering.ledger import share_of
from darwo.training.steering.step import (
    FEWEST_SERVED,
    NoStepError,
    Refusal,
    State,
    Step,
    moment,
    take_step,
)
from darwo.training.steering.stored import THROUGH_TAG, load_state, log_state
from darwo.training.steering.traffic import Traffic
from darwo.training.steering.window import open_window

Status = Literal["steered", "on_course"] | Refusal
_EMPTY_WINDOW = "has no impression since"


class SteeredSegment(Struct, frozen=True):
    """Lifts are in percent of today's ranking, by measure."""

    placement: str | None
    marketplace: str | None
    """Both are None for the segments that share one set of prices."""
    cumulative: dict[str, float]
    """Of all that the line has served since steering began."""
    before: dict[str, float]
    after: dict[str, float]
    """Of the old prices and the new, on the latest traffic."""
    prices: Prices
    keeps_today: bool
    moved: bool
    bounded: bool
    """Whether the step was cut short, so that the next one goes on."""

    @property
    def name(self) -> str:
        if self.placement is None:
            return "all other segments"
        return " in ".join(filter(None, (self.placement, self.marketplace))) or "(blank)"


@dataclass(frozen=True, repr=False)
class Steered:
    status: Status
    previous: str
    champion: str
    model: Model
    reason: str = ""
    impressions: int = 0
    through: str | None = None
    purchases_seen: int | None = None
    """Behind the correction to ptr, if this step refreshed it."""
    cumulative: dict[str, float] = field(default_factory=dict)
    before: dict[str, float] = field(default_factory=dict)
    after: dict[str, float] = field(default_factory=dict)
    segments: list[SteeredSegment] = field(default_factory=list)
    run_id: str | None = None
    notes: list[str] = field(default_factory=list)


def steer(
    project: Project,
    source: Source,
    outcomes: Source | None = None,
    since: str | Since | None = None,
    scheduler: str | None = None,
) -> Steered:
    registry = Registry(project)
    version = registry.resolve(CHAMPION)
    model = registry.load(version)
    try:
        _check_has_prices(model, version)
        state, notes = load_state(registry, version, model)
        newer = line_of(registry, version, after=max(map(int, state.line), default=0))
        line = [*dict.fromkeys([*state.line, *newer])]
        read = partial(_read, project, source, since or state.window.since, scheduler, model, line)
        try:
            traffic = read(outcomes, state)
        except InputError:
            if outcomes is None or since or state.window.is_wide:
                raise
            traffic = read(None, state)  # The last hours' orders may not be exported yet.
        _check_not_undone(newer, state, traffic)
        with progress.step("Solving prices"):
            step = take_step(model, version, line, state, traffic, project.settings)
        return _store(registry, version, step, shown(source), notes)
    except NoStepError as refusal:
        return Steered(refusal.kind, version, registry.resolve(CHAMPION), model, str(refusal))


def _read(
    project: Project,
    source: Source,
    since: str | Since,
    scheduler: str | None,
    model: Model,
    line: Collection[str],
    outcomes: Source | None,
    state: State,
) -> Traffic:
    with open_window(source, project.settings, scheduler, outcomes, since) as log:
        if log.rows:
            _check_columns(log.optional_columns)
        try:
            return Traffic.read(log, model, line)
        except InputError as error:
            # The reader reports an empty window only of a log that has no other fault.
            if state.counted.through and not log.impressions and _EMPTY_WINDOW in str(error):
                reason = f"The log is stale: it has nothing after {moment(state.counted.through)}."
                raise NoStepError("stale", reason) from None
            raise


def has_prices(model: Model) -> bool:
    return model.policy not in PAPERS and model.rule.fixed_weight is None


def _check_has_prices(model: Model, version: str) -> None:
    if not has_prices(model):
        raise NoStepError(
            "no_prices",
            f"Version {version} has the {model.policy} policy, which is not priced to a goal. "
            "Train it again on recent traffic, or train with --policy learned, priced or bonus.",
        )


def _check_columns(found: Collection[str]) -> None:
    for column, use in ((TIMESTAMP, "when"), (POSITION, "which")):
        if column.name not in found:
            raise InputError(
                f"The log has no `{column.name}`, so it does not say {use} ads were shown. Give "
                f"the decision log, or name the column as columns.{column.name} in darwo.toml."
            )


def _check_not_undone(
    line: Mapping[str, Mapping[str, str]], state: State, traffic: Traffic
) -> None:
    for version, tags in line.items():
        through = int(tags.get(THROUGH_TAG, 0))
        is_undone = tags.get(ROLLED_BACK_TAG) == "true" and through >= state.counted.through
        newer = np.count_nonzero(traffic.is_served & (traffic.times > through))
        if is_undone and through and newer < FEWEST_SERVED:
            raise NoStepError(
                "repeat",
                f"Version {version} was steered on this traffic and rolled back. The next step "
                f"waits for {FEWEST_SERVED} impressions after {moment(through)}.",
            )


def _store(registry: Registry, parent: str, step: Step, log: str, notes: list[str]) -> Steered:
    """A step that moves nothing makes no version, and the champion keeps the new ledger."""
    model, ledger, prices = step.model, step.ledger, step.prices
    overall = {
        "cumulative": _lifts(ledger.served.sum(axis=0), ledger.today.sum(axis=0)),
        "before": _lifts(prices.before.sum(axis=0), step.today.sum(axis=0)),
        "after": _lifts(prices.after.sum(axis=0), step.today.sum(axis=0)),
    }
    through = moment(step.state.counted.through)
    parameters = {"parent": parent, "log": log, "impressions": step.impressions, "through": through}
    with (
        progress.step("Storing the step"),
        registry.tracking.run("steer", params=parameters) as run,
    ):
        run.log(
            metrics={
                f"{name}_lift_{when}": lift
                for when, lifts in overall.items()
                for name, lift in lifts.items()
            }
        )
        if step.evidence and model.correction:
            model = replace(model, correction=log_correction(run, model.correction, step.evidence))
        tags, champion = log_state(run, step.state), None
        if step.changes_model:
            champion = crown_step(registry, parent, model, run, tags)
        elif registry.resolve(CHAMPION) == parent:
            champion = parent
            for key, value in tags.items():
                registry.set_version_tag(parent, key, value)
    if champion is None:
        raise NoStepError("overtaken", f"Version {parent} was replaced as champion meanwhile.")
    return Steered(
        status="steered" if step.changes_model else "on_course",
        previous=parent,
        champion=champion,
        model=model,
        impressions=step.impressions,
        through=through,
        purchases_seen=step.evidence.purchases if step.evidence else None,
        cumulative=overall["cumulative"],
        before=overall["before"],
        after=overall["after"],
        segments=_segments(step),
        run_id=run.id,
        notes=notes + step.notes,
    )


def _segments(step: Step) -> list[SteeredSegment]:
    ledger, prices = step.ledger, step.prices
    return [
        SteeredSegment(
            placement=key[0] if key else None,
            marketplace=key[1] if key else None,
            cumulative=_lifts(ledger.served[at], ledger.today[at]),
            before=_lifts(prices.before[at], step.today[at]),
            after=_lifts(prices.after[at], step.today[at]),
            prices=prices.rule.at(key).prices,
            keeps_today=prices.rule.at(key).keeps_today,
            moved=bool(prices.moved[at]),
            bounded=bool(prices.is_bounded[at]),
        )
        for at, key in enumerate([*ledger.segments, None])
        if ledger.today[at].any() or step.today[at].any()
    ]


def _lifts(totals: Floats, today: Floats) -> dict[str, float]:
    """Rounded, since two kernels may sum the same slates to a different last digit."""
    return Earnings(*(100 * share_of(totals - today, today)).round(10).tolist())._asdict()

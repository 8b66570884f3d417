"""Judging a version on later traffic: overall, by segment and by day, as decided and as served."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwo.evaluation.baseline import Baseline
from darwo.evaluation.evidence import Evidence
from darwo.evaluation.gate import MIN_IMPRESSIONS, floors, is_clear_miss
from darwo.evaluation.judging import FEWEST_IN_SEGMENT, judge_slates
from darwo.evaluation.lifts import Change, Evaluation, SegmentChange
from darwo.evaluation.shown_ads import DAY
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Ints, Mask, Model
from darwo.settings.schema import Settings

_MOST_DAILY_SEGMENTS = 12
_FEWEST_TO_TELL, _LEAST_AGREEMENT = 100, 0.5


class Day(Struct, frozen=True):
    """One day, in UTC. Its intervals are those of sampling alone."""

    date: date
    impressions: int
    decided: Change
    served: Change | None
    segments: list[SegmentChange]


@dataclass(frozen=True, repr=False)
class Monitored:
    evaluation: Evaluation
    """Of the slates that the version would decide."""
    served: Evaluation | None
    """Of the slates that its line really showed."""
    days: list[Day]
    misses: list[str]
    """Where it clearly misses its goal."""
    is_reranked: bool
    """False if the slates that it served are not those of /rerank. Only they are judged then."""


def monitor(
    model: Model,
    valuer: Model,
    evidence: Evidence | None,
    sample: Impressions,
    by_line: Mask,
    by_version: Mask,
    settings: Settings,
) -> Monitored:
    """`valuer` is the model with the best correction that is known, which `evidence` is behind.

    The masks mark the impressions that the version's line served, and that it served itself.
    """
    baseline = Baseline(valuer, sample, evidence)
    slates = baseline.decide(model).slate
    by_line, by_version = by_line & baseline.is_intact, by_version & baseline.is_intact
    evaluation, days, misses = _judged(
        model, valuer, sample, baseline, slates, by_line, by_version, settings
    )
    served, reranked = None, is_reranked(baseline, slates, by_version)
    if by_line.sum() >= FEWEST_IN_SEGMENT:
        rows = np.flatnonzero(by_line)
        given = sample.take(rows)
        own = Baseline(valuer, given, evidence)
        if reranked:
            served = judge_slates(own.shown, own, model)
        else:
            masks = by_line[rows], by_version[rows]
            served, _, misses = _judged(model, valuer, given, own, own.shown, *masks, settings)
    return Monitored(evaluation, served, days, misses, reranked)


def is_reranked(baseline: Baseline, decided: Ints, by_version: Mask) -> bool:
    """Whether a version's impressions showed the slates that it decides, as far as they tell.

    Only the choice of ads counts, where it is not today's. A page may reorder them.
    """
    decided, today, shown = (
        np.sort(one[by_version])
        for one in (decided, baseline.at_todays_weight.slate, baseline.shown)
    )
    agrees = (decided == shown).all(axis=1)[(decided != today).any(axis=1)]
    return len(agrees) < _FEWEST_TO_TELL or bool(agrees.mean() >= _LEAST_AGREEMENT)


def _judged(
    model: Model,
    valuer: Model,
    sample: Impressions,
    baseline: Baseline,
    slates: Ints,
    by_line: Mask,
    by_version: Mask,
    settings: Settings,
) -> tuple[Evaluation, list[Day], list[str]]:
    """These slates' lifts, overall and by day, and their clear misses."""
    evaluation, plain = judge_slates(slates, baseline, model), copy(baseline)
    plain.evidence = None
    days = _days(plain, slates, by_line, evaluation)
    found = dict(_scopes(evaluation, days, plain, by_version, settings))
    expected, surely = found, {}
    if valuer is not model:
        # A miss is clear if it is so by the model's own correction, or for all that a new one may
        # be wrong by. Else a few purchases could raise an alarm, or silence one.
        plain = Baseline(model, sample)
        judged = judge_slates(slates, plain, model)
        last_day = _days(plain, slates, by_line, judged)
        expected = dict(_scopes(judged, last_day, plain, by_version, settings))
        surely = dict(_scopes(evaluation, [], baseline, by_version, settings))
    misses = [
        f"{guard.measure.label} {where}: {lift.value:+.1f}%, and the goal is {-guard.max_loss:zg}%."
        for where, change in found.items()
        for guard, lift, floor in floors(change, model.goal, settings)
        if lift.value < floor
        and (
            is_clear_miss(expected[where].of(guard.measure), guard)
            or (
                where in surely
                and is_clear_miss(
                    replace(surely[where].of(guard.measure), sampling_margin=None), guard
                )
            )
        )
    ]
    return evaluation, days, misses


def _scopes(
    evaluation: Evaluation,
    days: list[Day],
    baseline: Baseline,
    by_version: Mask,
    settings: Settings,
) -> Iterator[tuple[str, Change]]:
    """What must keep the goal. The last day counts alone too, lest a long window hide a shock."""
    judged = [day for day in days if day.impressions >= MIN_IMPRESSIONS]
    parts = [("", evaluation, evaluation.impressions, list(evaluation.segments))]
    parts += [
        (f" on {day.date}", day.decided, day.impressions, day.segments)  # type: ignore[misc]
        for day in judged[-1:]
        if len(days) > 1
    ]
    for when, overall, impressions, segments in parts:
        if impressions >= MIN_IMPRESSIONS:
            yield f"overall{when}", overall
            if settings.goal_by_segment:
                yield from ((f"in {one.name}{when}", one) for one in segments)
    if by_version.sum() >= MIN_IMPRESSIONS:
        yield "as this version was served", baseline.changes(baseline.shown, by_version - 1, 1)[0]


def _days(baseline: Baseline, slates: Ints, by_line: Mask, evaluation: Evaluation) -> list[Day]:
    impressions = baseline.impressions
    if impressions.timestamp is None:
        return []
    numbers, day = np.unique(impressions.timestamp // DAY, return_inverse=True)
    named = [(one.placement, one.marketplace) for one in evaluation.segments]
    named = [key for key in named[:_MOST_DAILY_SEGMENTS] if key[0] is not None]
    segment, keys = impressions.segments
    place = np.array([named.index(key) if key in named else -1 for key in keys])[segment]

    def changes(of: Ints, group: Ints, groups: int) -> list[tuple[Change, int]]:
        counts = np.bincount(group[(group >= 0) & (impressions.sizes > 0)], minlength=groups)
        found = baseline.changes(of, group, groups) if groups else []
        return list(zip(found, counts.tolist(), strict=True))

    count, width = len(numbers), len(named)
    decided = changes(slates, day, count)
    served = changes(baseline.shown, np.where(by_line, day, -1), count)
    cells = changes(slates, np.where(place < 0, -1, day * width + place), count * width)
    return [
        Day(
            date(1970, 1, 1) + timedelta(days=number),
            decided[at][1],
            decided[at][0],
            served[at][0] if served[at][1] >= FEWEST_IN_SEGMENT else None,
            [
                SegmentChange(**asdict(change), placement=key[0], marketplace=key[1], impressions=n)
                for key, (change, n) in zip(named, cells[at * width :], strict=False)
                if n >= FEWEST_IN_SEGMENT
            ],
        )
        for at, number in enumerate(numbers.tolist())
        if decided[at][1] >= FEWEST_IN_SEGMENT
    ]

"""One step of steering, from a champion, its state and a window of traffic. It stores nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from dataclasses import replace as replace_field
from datetime import timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwo.errors import RefusedError
from darwo.evaluation.baseline import Baseline
from darwo.evaluation.correction import correction_of
from darwo.evaluation.evidence import Evidence
from darwo.evaluation.monitoring import is_reranked
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Floats, Ints, Mask, Model, SegmentKey
from darwo.ranking.shown import shown_counts
from darwo.settings.schema import Settings
from darwo.tables.times import EPOCH
from darwo.training.problem import FEWEST_TO_CALIBRATE, MOST_SEGMENTS, Problem
from darwo.training.steering.counted import Counted
from darwo.training.steering.evidence_history import HALF_LIFE, EvidenceHistory
from darwo.training.steering.faults import Level, find_faults, levels_of
from darwo.training.steering.ledger import Account, Ledger, groups_of, share_of
from darwo.training.steering.market import current_market
from darwo.training.steering.prices import PriceStep, step_prices
from darwo.training.steering.traffic import Traffic, as_told_apart, keys_of, served_by
from darwo.training.steering.window import Lookback

FEWEST_SERVED = 500
_COMPARED = 1000

Refusal = Literal["repeat", "stale", "thin", "faulty", "no_prices", "overtaken"]


class NoStepError(RefusedError):
    def __init__(self, kind: Refusal, reason: str) -> None:
        super().__init__(reason)
        self.kind: Refusal = kind


class State(Struct, frozen=True):
    """What a version hands on to the next step. Times are microseconds since 1970."""

    trained_through: int
    counted: Counted
    evidence: EvidenceHistory
    levels: list[Level]
    accounts: list[Account] = []
    began: int = np.iinfo(np.int64).max
    """The time of the ledger's first impression."""
    window: Lookback = Lookback()
    line: list[str] = []
    """Its versions so far, so that the registry is asked only for later ones."""
    format_version: Literal[1] = 1

    @classmethod
    def starting(
        cls, trained_through: int, counted: Counted, evidence: Evidence | None, levels: list[Level]
    ) -> "State":
        history = EvidenceHistory(evidence, max(trained_through, counted.through))
        return cls(trained_through, counted, history, levels)


@dataclass(frozen=True)
class Step:
    model: Model
    state: State
    ledger: Ledger
    prices: PriceStep
    today: Floats
    """Today's totals in each group, on the impressions that prices were solved on."""
    impressions: int
    """Those that were added to the ledger."""
    evidence: Evidence | None
    """Behind the model's correction, if that is new."""
    notes: list[str]

    @property
    def changes_model(self) -> bool:
        return bool(self.prices.moved.any() or self.evidence)


def take_step(
    model: Model,
    version: str,
    line: Collection[str],
    state: State,
    traffic: Traffic,
    settings: Settings,
) -> Step:
    """`line` has the versions whose traffic counts. Raises NoStepError."""
    settings = settings.model_copy(
        update=asdict(model.goal) | {"quality_thresholds": model.quality_thresholds}
    )
    keys, times = traffic.keys[traffic.is_served], traffic.times[traffic.is_served]
    _check_age(state, times, version)
    traffic = replace_field(traffic, sample=as_told_apart(model, traffic.sample))
    earned = _earnings(model, version, model, traffic.sample)
    is_faulty, notes = _check_faults(model, state, traffic, earned)
    traffic, earned = traffic.without(is_faulty), earned[:, ~is_faulty]

    history = state.evidence.including(traffic, model) if settings.correct_ptr else state.evidence
    evidence = history.total() if history is not state.evidence else None
    chance = state.counted.chance_uncounted(keys, times)
    impressions = round((1 / chance[chance > 0]).sum())
    if impressions < FEWEST_SERVED and (not evidence or len(times) < FEWEST_SERVED):
        if not impressions:
            raise NoStepError("repeat", "All of this log's traffic has been steered on already.")
        raise NoStepError(
            "thin",
            f"The log has {impressions:,} new impressions that the champion served, and a step "
            f"takes {FEWEST_SERVED}. Give it again when it has more.",
        )
    if evidence and model.correction and evidence.purchases < _fewest_to_replace(model, history):
        evidence = None
    corrected = replace(model, correction=correction_of(evidence, model)) if evidence else model
    if history.changed_at != state.evidence.changed_at:
        notes.append(
            f"Purchases show that ptr errs in a new way since {moment(history.changed_at)}."
        )

    sample, segments = traffic.sample, _priced_segments(model, traffic.sample, settings)
    group, is_served = groups_of(sample, segments), served_by(sample, line)[:, None]
    window = Ledger.summed(segments, group, *(earned * is_served))
    ledger = Ledger.of(state.accounts, segments, sample)
    began, through = min(state.began, int(times.min())), state.counted.through
    if evidence:
        earned = _earnings(model, version, corrected, sample)
        before, window = window, Ledger.summed(segments, group, *(earned * is_served))
        # As in a Kalman smoother, new purchases speak for the past as far as they are remembered.
        remembered = min(through - history.changed_at, HALF_LIFE) / max(through - began, 1)
        ledger = ledger.revalued(before, window, min(max(remembered, 0), 1))
    uncounted = is_served * _uncounted(state.counted, traffic)[:, None]
    new = Ledger.summed(segments, group, *(earned * uncounted))
    ledger += new

    has_newer = np.count_nonzero(times > through) >= FEWEST_SERVED
    market = current_market(corrected, sample, group, through if has_newer else 0)
    # As all served by darwo, so that every arm's rows have the ledger's baseline.
    market = replace_field(market, model_version=pa.repeat(version, len(market)))
    problem = Problem(market, settings, corrected, segments=segments)
    # The next step is expected after as much traffic as this one.
    until_next = (new if has_newer else window).today
    counted = state.counted.including(keys, times)
    instalment = ledger.instalment(model.goal, counted.through - began, until_next)
    prices = step_prices(problem, model.rule, instalment)

    if not _is_reranked(model, version, sample):
        notes.append(
            "Most slates that the champion served are not those of /rerank, and a step moves only "
            "/rerank. If you serve /weight, the new prices change nothing: train again instead."
        )

    levels = {one.segment: one for one in (*state.levels, *levels_of(market))}
    reading = state.window.after(through, counted.through, traffic.times)
    return Step(
        model=replace(corrected, rule=prices.rule, format_version=2),
        state=State(
            state.trained_through,
            counted,
            history,
            [*levels.values()],
            ledger.accounts,
            began,
            reading,
            list(line),
        ),
        ledger=ledger,
        prices=prices,
        today=problem.target.today,
        impressions=impressions,
        evidence=evidence,
        notes=notes,
    )


def moment(microseconds: int) -> str:
    return f"{EPOCH + timedelta(microseconds=int(microseconds)):%Y-%m-%d %H:%M} UTC"


def _earnings(model: Model, version: str, valuer: Model, sample: Impressions) -> Floats:
    """Each impression's as shown, and under today's ranking. Both are 0 if nothing was shown."""
    baseline = Baseline(valuer, sample)
    slates, counts = baseline.shown, baseline.is_intact
    if sample.quality is not None and not np.isnan(sample.quality).all():
        own = served_by(sample, [version]) & (shown_counts(sample) > 0)
        decided = baseline.decide(model).slate
        is_studied = own & (~counts | _skips_low_quality(baseline, decided))
        slates, counts = np.where(is_studied[:, None], decided, slates), counts | is_studied
    both = baseline.earnings_of(slates), baseline.earnings
    return np.asarray(np.array(both) * counts[:, None])


def _skips_low_quality(baseline: Baseline, decided: Ints) -> Mask:
    """Whether a stricter filter explains the slate. A study's filter is no debt of the prices."""
    assert baseline.impressions.quality is not None
    quality = np.append(np.nan_to_num(baseline.impressions.quality, nan=np.inf), np.inf)
    return np.asarray(quality[decided].min(axis=1) < quality[baseline.shown].min(axis=1))


def _is_reranked(model: Model, version: str, sample: Impressions) -> bool:
    own = np.flatnonzero(served_by(sample, [version]))[-_COMPARED:]
    if not len(own):
        return True
    baseline = Baseline(model, sample.take(own))
    return is_reranked(baseline, baseline.decide(model).slate, baseline.is_intact)


def _check_age(state: State, times: Ints, version: str) -> None:
    if not len(times):
        raise NoStepError(
            "thin",
            f"No impression in the window has a `model_version` of the champion's, version "
            f"{version} or an earlier step of its line. Give a log that it served.",
        )
    for through, use in (
        (state.counted.through - 1, "steered on"),
        (state.trained_through, "trained on"),
    ):
        if times.max() <= through:
            raise NoStepError(
                "stale",
                f"The log is stale: it ends at {moment(times.max())}, and the champion was {use} "
                f"traffic up to {moment(through + 1)}. Give a newer one.",
            )


def _check_faults(
    model: Model, state: State, traffic: Traffic, earned: Floats
) -> tuple[Mask, list[str]]:
    is_faulty, cause = find_faults(model, traffic.sample, state.levels, *earned)
    if cause:
        raise NoStepError("faulty", f"The log looks faulty. {cause}")
    notes = list(traffic.notes)
    if is_faulty.any():
        first, last = map(moment, traffic.sample_times[is_faulty][[0, -1]])
        notes.append(f"Left out as faulty: {is_faulty.mean():.1%} of traffic, {first} to {last}.")
    return is_faulty, notes


def _fewest_to_replace(model: Model, history: EvidenceHistory) -> int:
    """A correction whose evidence was deleted stands until as many purchases have been seen."""
    return model.correction.purchases if model.correction and not history.settled else 0


def _uncounted(counted: Counted, traffic: Traffic) -> Floats:
    """For each impression of the sample: a factor on its weight, and 0 if it is in the ledger."""
    chance = counted.chance_uncounted(keys_of(traffic.sample), traffic.sample_times)
    return share_of(traffic.chance, np.minimum(chance, traffic.chance))


def _priced_segments(model: Model, sample: Impressions, settings: Settings) -> list[SegmentKey]:
    """Those with prices of their own, and any that have grown large enough to get them."""
    own, (segment, keys) = [rule.key for rule in model.rule.segments], sample.segments
    if not settings.goal_by_segment or (not own and len(keys) == 1):
        return own
    by_size = sorted(zip((-np.bincount(segment)).tolist(), keys, strict=True))
    grown = [key for size, key in by_size if -size >= FEWEST_TO_CALIBRATE and key not in own]
    return own + grown[: max(MOST_SEGMENTS - len(own), 0)]

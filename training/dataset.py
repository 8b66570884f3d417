"""A log, streamed into an earlier part to fit on and a later part to judge on."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from darwo import progress
from darwo.evaluation.correction import correction_of
from darwo.evaluation.evidence import Evidence, gather_evidence
from darwo.evaluation.outliers import find_outliers
from darwo.evaluation.shown_ads import ShownAds
from darwo.feature_repo.history import Observed
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Correction, Model
from darwo.ranking.shown import served_by_darwo
from darwo.registry.corrections import load_evidence
from darwo.registry.tracking import Tracking
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking
from darwo.tables.log import open_log
from darwo.tables.sources import Source
from darwo.training import sampling
from darwo.training.problem import Problem
from darwo.training.survey import Survey
from darwo.training.today import SegmentToday, find_ranking, unused_settings

_MOST_MARKETPLACES = 1000
_ENOUGH_TO_REPLACE = 0.1
"""The share of a correction's purchases that it takes to fit another in its place."""


@dataclass(frozen=True)
class Dataset:
    """`fit` and `holdout` are bounded samples, unfiltered and in order of time."""

    fit: Impressions
    holdout: Impressions
    baseline: Model
    """Today's ranking, with the correction to ptr that the log's purchases give."""
    today: list[SegmentToday]
    ads: ShownAds | None
    """Every ad that was shown, where the log has positions and purchases."""
    evidence: Evidence | None
    observed: Observed | None
    """The profile of every impression, if asked for."""
    fingerprint: str
    impressions: int
    candidates: int
    notes: list[str]

    def problem(self, settings: Settings) -> Problem:
        return Problem(self.fit, settings, self.baseline, self.evidence)


def load_dataset(
    source: Source,
    settings: Settings,
    scheduler: str | None = None,
    *,
    observe: bool = False,
    outcomes: Source | None = None,
    since: str | None = None,
    serving: Model | None = None,
    tracking: Tracking | None = None,
) -> Dataset:
    """`serving` is the model in service, whose baseline stands for the rows that darwo ranked.

    Its correction stays where the log has too few purchases, with its evidence from `tracking`.
    """
    assumed = assumed_ranking(settings)
    known = replace(assumed, strips=(serving.strips if serving else {}) | assumed.strips)
    with open_log(source, settings, scheduler, outcomes, since) as log:
        # A log that is no larger than a sample may be is kept, rather than read again.
        is_small = log.rows <= sampling.MOST_CANDIDATES
        seen = list(log.map(partial(_surveyed, known, observe, is_small), "Checking the log"))
        survey = Survey.concat([one for one, _ in seen])
        fetched = [part for _, part in seen if part is not None]
        del seen
        log.check_for_training([survey.index.select(["marketplace", "price"])], settings).report(
            log.names
        )
        whole = survey.index
        is_outlier, notes = find_outliers(whole)
        survey = survey.in_order_of_time(~is_outlier)
        count = len(survey.index)
        split = min(max(round(count * (1 - settings.holdout_share)), 1), count - 1)
        samples = sampling.sample(survey.index[:split]), sampling.sample(survey.index[split:])
        if not is_small:
            wanted = np.concatenate([part["hash"].to_numpy() for part in samples])
            fetched = list(log.map(partial(sampling.fetch, wanted), "Sampling the log"))
    fit, holdout = (sampling.gather(fetched, part) for part in samples)
    del fetched

    # The latest impressions say best how things are ranked today, so earlier ones are thinned.
    earlier = fit.thinned(len(holdout) // 2 + 1)
    baseline, today = find_ranking(Impressions.concat([holdout, earlier]), settings, serving)
    if serving is None and served_by_darwo(holdout).any():
        notes.append(
            "Rows with a model_version count as ranked by darwo, so their slates are not the "
            'baseline. If the column is your own, set columns.model_version = "" in darwo.toml.'
        )
    notes += unused_settings(settings, today)
    ads, evidence, correction = survey.ads.with_blanks_unsold() if survey.ads else None, None, None
    if ads is not None and settings.correct_ptr:
        with progress.step("Checking ptr against purchases"):
            evidence = gather_evidence(ads, baseline)
            correction = correction_of(evidence, baseline) if evidence else None
    if settings.correct_ptr and serving and (kept := _kept_correction(serving, baseline, evidence)):
        correction, evidence = kept, load_evidence(tracking, kept) if tracking else None
        notes.append(
            "This log has too few purchases to replace the correction to ptr of the model in "
            "service, so that is kept. To refresh it, give the orders with --outcomes."
        )
    marketplaces = sorted(set(pc.unique(whole["marketplace"]).to_pylist()) - {""})
    baseline = replace(
        baseline,
        correction=correction,
        marketplaces=tuple(marketplaces[:_MOST_MARKETPLACES]),
    )
    return Dataset(
        fit=fit,
        holdout=holdout,
        baseline=baseline,
        today=today,
        ads=ads,
        evidence=evidence,
        observed=survey.observed,
        fingerprint=f"{whole['digest'].to_numpy().sum():016x}",
        impressions=len(whole),
        candidates=int(whole["size"].to_numpy().sum()),
        notes=notes,
    )


def _surveyed(
    known: Model, observe: bool, keep: bool, part: Impressions
) -> tuple[Survey, Impressions | None]:
    return Survey.of(known, observe, part), part.sorted_by_item() if keep else None


def _kept_correction(serving: Model, today: Model, fresh: Evidence | None) -> Correction | None:
    earlier = serving.correction
    if earlier is None or (fresh and fresh.purchases >= _ENOUGH_TO_REPLACE * earlier.purchases):
        return None
    factors = {
        name: own
        for name, own in earlier.slot_factors.items()
        if serving.strip(name).slot_weights == today.strip(name).slot_weights
    }
    return replace(earlier, slot_factors=factors)

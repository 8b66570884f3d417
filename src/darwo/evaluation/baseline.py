"""What today's ranking shows on some impressions, and how other slates compare with it."""

from functools import cached_property

import numpy as np
from scipy import sparse

from darwo.evaluation.design import DesignMatrix
from darwo.evaluation.evidence import Evidence
from darwo.evaluation.lifts import Change, changes
from darwo.evaluation.shown_ads import ShownAds
from darwo.ranking.batch import batch_of
from darwo.ranking.decisions import Decisions
from darwo.ranking.impressions import Impressions
from darwo.ranking.measures import MEASURE_COUNT
from darwo.ranking.model import Floats, Ints, Model
from darwo.ranking.parallel import decide_on_every_core
from darwo.ranking.shown import served_by_darwo, shown_counts, shown_slates
from darwo.ranking.slate_options import slot_earnings


class Baseline:
    """Today's slate is the logged one. Today's weight stands in where there is none, where darwo
    served the impression, or where the model's quality filter drops one of its ads. Its earnings
    are then scaled by the strip's `logged_ratios`.

    The model gives the filter, the placements and the correction that values every slate.
    With `evidence`, intervals also carry that correction's uncertainty.
    """

    def __init__(self, model: Model, given: Impressions, evidence: Evidence | None = None) -> None:
        self.model, self.evidence = model.todays_ranking(), evidence
        self.impressions = impressions = given.filtered(model.quality_thresholds)
        segment, keys = impressions.segments
        most = np.array([len(model.strip(name).slot_weights) for name, _ in keys], np.int64)[
            segment
        ]
        count = np.minimum(shown_counts(given), most)
        self.slots: Ints = np.where(count > 0, count, most)
        """For each impression. One that showed fewer ads is not credited with filling the rest."""
        self.batch = batch_of(self.model, impressions, self.slots)
        self._decided: tuple[Model, Decisions] | None = None
        self.at_todays_weight = self.decide(self.model)

        self.shown = shown_slates(impressions, most)
        """The logged slates, whoever chose them."""
        self.is_intact = count > 0
        """Whether there is a logged slate, and the filter left all of it."""
        if impressions is not given and given.position is not None:
            assert impressions.position is not None
            logged = np.append(given.position, 0)[shown_slates(given, most)]
            self.is_intact &= (np.append(impressions.position, 0)[self.shown] == logged).all(axis=1)
        self.is_logged = self.is_intact & ~served_by_darwo(impressions)
        self.slates = np.where(self.is_logged[:, None], self.shown, self.at_todays_weight.slate)
        ratios = np.array([_ratio(model, *key) for key in keys]).reshape(-1, MEASURE_COUNT)
        scale = np.where(self.is_logged[:, None], 1.0, ratios[segment])
        self._today = ValuedSlates(self, self.slates, scale)
        self._latest: ValuedSlates | None = None
        self.earnings = self._today.earnings

    def __len__(self) -> int:
        """The impressions that the filter left with candidates."""
        return int(np.count_nonzero(self.impressions.sizes))

    def decide(self, model: Model) -> Decisions:
        """Another model's decisions. It must have the same filter."""
        # A model is often judged, and then asked for the same slates.
        if (decided := self._decided) is None or decided[0] is not model:
            self._decided = decided = (
                model,
                decide_on_every_core(model, self.impressions, self.slots),
            )
        return decided[1]

    def earnings_of(self, slates: Ints) -> Floats:
        """Each impression's MEASURES, times its sample weight."""
        return ValuedSlates(self, slates).earnings

    def change(self, slates: Ints) -> Change:
        """From today's slates to these."""
        return self.changes(slates, np.zeros(len(slates), np.int64), 1)[0]

    def changes(self, slates: Ints, group: Ints, groups: int) -> list[Change]:
        """The same within each of some groups. An impression may be in none, as group -1."""
        # The same slates are often grouped several ways.
        if self._latest is None or self._latest.slates is not slates:
            self._latest = ValuedSlates(self, slates)
        treated, control, variance = self._latest, self._today, None
        if self.evidence and self.model.correction:
            (after, moved), (before, stayed) = (
                one.gradient(group, groups) for one in (treated, control)
            )
            before = np.maximum(before, 1e-300)[:, None]
            gradient = (moved - after[:, None] / before * stayed) / before
            variance = ((gradient @ self._covariance) * gradient).sum(axis=1).reshape(groups, -1)
        return changes(treated.earnings, control.earnings, group, groups, variance)

    @cached_property
    def _covariance(self) -> Floats:
        assert self.evidence is not None
        return self.evidence.covariance()


def _ratio(model: Model, placement: str, marketplace: str) -> list[float]:
    ratios = model.strip(placement).logged_ratios
    return ratios.get(marketplace) or ratios.get("") or [1.0] * MEASURE_COUNT


class ValuedSlates:
    """A slate for each of a baseline's impressions, and what it earns."""

    def __init__(self, baseline: Baseline, slates: Ints, scale: Floats | None = None) -> None:
        self.slates = slates
        self._model, self._impressions = baseline.model, baseline.impressions
        self._evidence = baseline.evidence
        by_slot = slot_earnings(baseline.batch, slates) * self._impressions.weights[:, None, None]
        by_slot *= 1 if scale is None else scale[:, None]
        self.earnings: Floats = by_slot.sum(axis=1)
        self._by_ad = by_slot[slates >= 0]

    def gradient(self, group: Ints, groups: int) -> tuple[Floats, Floats]:
        """Each group's total of each measure, and its derivative by each coefficient."""
        own = group[np.nonzero(self.slates >= 0)[0]]
        totals = np.maximum(own, 0)[:, None] * MEASURE_COUNT + np.arange(MEASURE_COUNT)
        amounts, starts = self._by_ad * (own >= 0)[:, None], np.arange(len(own) + 1) * MEASURE_COUNT
        shape = (groups * MEASURE_COUNT, len(own))
        earned = sparse.csc_array((amounts.ravel(), totals.ravel(), starts), shape)
        return earned.sum(axis=1), self._design.sums(earned)

    @cached_property
    def _design(self) -> DesignMatrix:
        assert self._evidence is not None
        ads = ShownAds.of(self._model, self._impressions, self.slates)
        return DesignMatrix(ads, np.array(self._evidence.knots), self._evidence.terms)

"""The purchases behind a line's correction to ptr, kept by period.

Recent periods stay apart, so that one is fitted again when its late orders arrive, and so that a
change in how ptr errs is noticed. Without a change, old purchases are forgotten only slowly.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from darwo.evaluation.correction import correction_of, posterior_mean
from darwo.evaluation.evidence import Evidence, gather_evidence, prior_precision
from darwo.evaluation.shown_ads import DAY
from darwo.ranking.correction import MEANS, PRODUCTS, SLOPES
from darwo.ranking.model import Floats, Model
from darwo.training.steering.traffic import Traffic

HALF_LIFE = 60 * DAY
_OPEN_FOR = 7 * DAY
_MOST_PERIODS = 8
_MORE_PURCHASES = 1.02
"""A period is fitted again when a log has this many times its purchases."""
CLEAR_CHANGE = 19.0
"""Chi-squared with three degrees of freedom: one test in 3,600 passes it by chance."""
_WEIGHT_BEFORE_CHANGE = 0.1


class Period(Struct, frozen=True):
    """The impressions after `start`, up to `end`."""

    start: int
    end: int
    purchases: float
    """In the log, of which the evidence may hold a sample."""
    evidence: Evidence


class EvidenceHistory(Struct, frozen=True):
    settled: Evidence | None
    """From the training, and from periods that are closed."""
    settled_through: int
    periods: tuple[Period, ...] = ()
    changed_at: int = 0
    """When ptr last clearly began to err in another way."""

    def total(self) -> Evidence | None:
        parts = self._parts()
        return pooled(parts) if parts else None

    def including(self, traffic: Traffic, model: Model) -> Self:
        """This very history, if the traffic has no purchases that it lacks."""
        if traffic.ads is None:
            return self
        ads, layout = traffic.ads, self.total()

        def fitted(start: int, end: int, known: float) -> Period | None:
            nonlocal layout
            purchases = traffic.purchases[(traffic.times > start) & (traffic.times <= end)].sum()
            if purchases <= known * _MORE_PURCHASES:
                return None
            own = ads.take((traffic.ad_times > start) & (traffic.ad_times <= end))
            # Earlier evidence, at no weight, gives its knots and the order of its terms.
            if not (evidence := gather_evidence(own, model, layout, kept_share=0.0)):
                return None
            layout = evidence
            return Period(start, end, float(purchases), evidence)

        periods = [fitted(one.start, one.end, one.purchases) or one for one in self.periods]
        through = periods[-1].end if periods else self.settled_through
        periods += filter(None, [fitted(through, int(traffic.times.max()), 0)])
        if tuple(periods) == self.periods:
            return self
        return replace(self, periods=tuple(periods))._after_any_change()._compacted()

    def _parts(self) -> list[Evidence]:
        return [*filter(None, [self.settled]), *(one.evidence for one in self.periods)]

    def _after_any_change(self) -> Self:
        """What came before a clear change is settled, with little weight."""
        parts = self._parts()
        if len(parts) < 2:
            return self
        fit = posterior_mean(pooled(parts))
        splits = [(pooled(parts[:at]), pooled(parts[at:])) for at in range(1, len(parts))]
        surprises = [disagreement(*split, fit) for split in splits]
        if max(surprises) < CLEAR_CHANGE:
            return self
        best = int(np.argmax(surprises))
        (before, after), periods = splits[best], self.periods[best + 1 - len(parts) :]
        kept = _WEIGHT_BEFORE_CHANGE * min(after.purchases / max(before.purchases, 1), 1)
        return type(self)(pooled([before], [kept]), periods[0].start, periods, periods[0].start)

    def _compacted(self) -> Self:
        settled, through, periods = self.settled, self.settled_through, list(self.periods)
        while periods[0].end < periods[-1].end - _OPEN_FOR:
            oldest = periods.pop(0)
            kept = 0.5 ** ((oldest.end - oldest.start) / HALF_LIFE)
            settled = pooled([settled, oldest.evidence], [kept, 1]) if settled else oldest.evidence
            through = oldest.end
        while len(periods) > _MOST_PERIODS:
            at = min(range(1, len(periods)), key=lambda at: periods[at].end - periods[at - 1].start)
            first, second = periods[at - 1], periods.pop(at)
            purchases, both = first.purchases + second.purchases, [first.evidence, second.evidence]
            periods[at - 1] = Period(first.start, second.end, purchases, pooled(both))
        return type(self)(settled, through, tuple(periods), self.changed_at)


def best_known(
    model: Model, stored: Evidence | None, traffic: Traffic
) -> tuple[Model, Evidence | None, list[str]]:
    """The model with the correction that best values this traffic, its evidence, and any note.

    The two are never added, since the log may be one that the stored evidence came from.
    """
    own = gather_evidence(traffic.ads, model, stored, kept_share=0.0) if traffic.ads else None
    if own is None:
        return model, stored, []
    notes = []
    if stored and disagreement(stored, own, posterior_mean(pooled([stored, own]))) > CLEAR_CHANGE:
        notes = ["This log's purchases contradict the version's correction to ptr."]
    elif model.correction and own.purchases <= model.correction.purchases:
        agreed = f"This log's {own.purchases:,} purchases do not contradict the version's own."
        return model, stored, [agreed] if stored else []
    return replace(model, correction=correction_of(own, model)), own, notes


def pooled(parts: Sequence[Evidence], weights: Sequence[float] | None = None) -> Evidence:
    """The weighted sum of log likelihoods. Each part's terms begin the longest part's."""
    longest = max(parts, key=lambda part: len(part.terms))
    information, score = np.zeros([len(longest.terms)] * 2), np.zeros(len(longest.terms))
    purchases = 0.0
    for part, weight in zip(parts, weights or [1.0] * len(parts), strict=True):
        size = len(part.terms)
        information[:size, :size] += weight * np.array(part.information)
        score[:size] += weight * np.array(part.score)
        purchases += weight * part.purchases
    return replace(
        longest, information=information.tolist(), score=score.tolist(), purchases=round(purchases)
    )


def disagreement(first: Evidence, second: Evidence, fit: Floats) -> float:
    """Wald's statistic for the three main slopes being the same in both.

    Each side refits those, the levels and the slots' steepness, from the `fit` of both together.
    """

    def slopes(evidence: Evidence) -> tuple[Floats, Floats]:
        terms, information = evidence.terms, np.array(evidence.information)
        free = [at for at, term in enumerate(terms) if at < PRODUCTS or not term.prior[0]]
        free += [at for at, term in enumerate(terms) if term.kind == "steepness"]
        precision = prior_precision(terms)[free] / 10
        covariance = np.linalg.inv(information[np.ix_(free, free)] + np.diag(precision))
        moved = covariance @ (np.array(evidence.score) - information @ fit[: len(terms)])[free]
        return moved[SLOPES:MEANS], covariance[SLOPES:MEANS, SLOPES:MEANS]

    (one, one_covariance), (other, other_covariance) = slopes(first), slopes(second)
    return float((one - other) @ np.linalg.solve(one_covariance + other_covariance, one - other))
